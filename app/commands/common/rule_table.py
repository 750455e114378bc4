"""Rules' results as a table, for the terminal and for a backtest's report."""

from typing import TYPE_CHECKING

from trueward.commands.common.terminal import figure, print_table, warn

if TYPE_CHECKING:
    from trueward.agents.fraud.admin.rule_results import RuleResults
    from trueward.agents.fraud.admin.rule_trial import TriedRules

HEADINGS = "rule", "then", ">matched", ">hits", ">labelled", ">precision", ">amount", ">of it fraud"


def rule_rows(results: "RuleResults") -> list[list[str]]:
    return [
        [
            rule["name"],
            rule["then"] or "removed",
            *(f"{count:,}" for count in (rule["matched"], rule["hits"], rule["labelled"])),
            figure(rule["precision"], 3),
            *(f"{money:,.2f}" for money in (rule["amount"], rule["fraud_amount"])),
        ]
        for rule in results["rules"]
    ]


def print_rule_results(results: "RuleResults") -> None:
    print_table(HEADINGS, rule_rows(results))
    warn(results["warnings"])


def print_trial(tried: "TriedRules") -> None:
    print_table(HEADINGS, rule_rows(tried))
    print("\n{changed:,} of {transactions:,} decisions would change.".format(**tried))
    for change in tried["changes"]:
        print("  {from} to {to}: {count:,}".format(**change))
    warn(tried["warnings"])
