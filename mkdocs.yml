# Read by Zensical; see `make docs`.
site_name: Trueward
site_dir: build/site
use_directory_urls: false
validation:
  invalid_links: true
  invalid_link_anchors: true
theme:
  font: false # The default fonts come from another host.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
nav:
  - Home: index.md
  - Tutorials:
      - Fraud: tutorials/fraud.md
      - Labelling: tutorials/labelling.md
      - Forecasting: tutorials/forecasting.md
  - Guides:
      - guides/fraud.md
      - guides/roles.md
      - guides/event-streams.md
      - guides/labels.md
      - guides/operating-fraud.md
      - guides/gaming.md
      - guides/reviewing.md
      - guides/rules.md
      - guides/stress-test.md
      - guides/personal-data.md
      - guides/labelling.md
      - guides/kinds-of-task.md
      - guides/sets-and-choices.md
      - guides/forecasting.md
      - guides/private-releases.md
      - guides/strategy-proof-choice.md
      - guides/running.md
      - guides/console.md
      - guides/deploying.md
      - guides/access.md
      - guides/audit-log.md
      - guides/tls.md
      - guides/clusters.md
      - guides/hosted-redis.md
      - guides/kvrocks.md
      - guides/scaling.md
      - guides/failures.md
      - guides/alerts.md
  - Concepts:
      - concepts/fraud-model.md
      - concepts/gaming.md
      - concepts/payments-world.md
      - concepts/consensus.md
      - concepts/pay.md
      - concepts/rings.md
      - concepts/experts.md
      - concepts/alarms.md
      - concepts/privacy.md
      - concepts/guarantees.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/events.md
      - reference/fields.md
      - reference/files.md
      - reference/exports.md
      - reference/http.md
      - reference/routes.md
      - reference/topics.md
      - reference/metrics.md
      - reference/history-features.md
      - reference/fraud.md
      - reference/crowd.md
      - reference/releases.md
      - reference/storage.md
      - reference/figures.md
      - glossary.md
  - Contributing:
      - architecture.md
      - developing.md
