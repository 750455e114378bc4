"""Routes of the fraud pipeline."""

from trueward.agents.fraud.admin import (
    changes,
    entity,
    erasure,
    policy_history,
    queries,
    rule_fields,
    rule_results,
    rule_trial,
    transactions,
)
from trueward.agents.fraud.review import requests as review
from trueward.api.routes import Routes

routes = Routes()
routes.expose("GET", "/v1/transactions/{id:.+}", transactions.GetDecision)
routes.expose("GET", "/v1/fraud/activity", queries.GetActivity)
routes.expose("GET", "/v1/fraud/model", queries.GetModel)
routes.expose("GET", "/v1/fraud/policy", queries.GetPolicy)
routes.expose("PATCH", "/v1/fraud/policy", changes.SetPolicy, body="parts")
routes.expose("GET", "/v1/fraud/policy/history", policy_history.GetPolicyHistory)
routes.expose("POST", "/v1/fraud/policy/history/{revision}/roll-back", changes.RollBackPolicy)
routes.expose("GET", "/v1/fraud/fields", rule_fields.ListRuleFields)
routes.expose("GET", "/v1/fraud/rules", rule_results.GetRuleResults)
routes.expose("POST", "/v1/fraud/rules/try", rule_trial.TryRules)
routes.expose("GET", "/v1/fraud/thresholds", queries.GetThresholds)
routes.expose("GET", "/v1/fraud/lists", queries.GetLists)
routes.expose("POST", "/v1/fraud/lists/{list}", changes.AddToList, "analyst", body="entries")
routes.expose(
    "POST", "/v1/fraud/lists/{list}/remove", changes.RemoveFromList, "analyst", body="entries"
)
routes.expose("GET", "/v1/fraud/reviews", transactions.ListReviews)
routes.expose("POST", "/v1/fraud/reviews/{id:.+}", review.GiveVerdict, "analyst")
routes.expose("POST", "/v1/fraud/undo/{id:.+}", review.UndoVerdict, "analyst")
routes.expose("POST", "/v1/fraud/notes/{id:.+}", review.AddNote, "analyst")
routes.expose("POST", "/v1/fraud/claim/{id:.+}", review.ClaimReview, "analyst")
routes.expose("POST", "/v1/fraud/release/{id:.+}", review.ReleaseReview, "analyst")
routes.expose("GET", "/v1/fraud/transactions", transactions.SearchTransactions)
routes.expose("GET", "/v1/fraud/entities", entity.ListEntityFields)
routes.expose("POST", "/v1/fraud/entities/{field}", entity.GetHandle, body="entity")
routes.expose(
    "GET", "/v1/fraud/entities/{field}/{value:.+}/transactions", transactions.ListEntityTransactions
)
routes.expose("GET", "/v1/fraud/entities/{field}/{value:.+}", entity.GetEntity)
routes.expose("GET", "/v1/fraud/let-through", transactions.ListLetThrough)
routes.expose("GET", "/v1/fraud/versions", queries.ListVersions)
routes.expose("GET", "/v1/fraud/versions/{version}", queries.ExportModel)
routes.expose("POST", "/v1/fraud/versions", changes.ImportModel, body="file")
routes.expose("POST", "/v1/fraud/versions/{version}/roll-back", changes.RollBack)
routes.expose("POST", "/v1/fraud/shadow/promote", changes.PromoteShadow)
routes.expose("POST", "/v1/fraud/erase-entity", erasure.EraseEntity, body="entity")
