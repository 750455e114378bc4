"""`trueward replay`."""

from trueward.commands.common.options import group
from trueward.commands.replay import crowd, experts, fraud

commands = group("Run a file of history through a pipeline, in memory.")
for command in (fraud.fraud, crowd.crowd, experts.experts):
    commands.command()(command)
