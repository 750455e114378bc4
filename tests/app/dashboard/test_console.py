"""The shared parts, the policy's pages, System and Privacy, in Chromium on one service."""

import json
import re
import urllib.request
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.console import MARKUP, PHONE, card, check_page, drawn, figure, rows
from tests.pipeline import traffic
from tests.services import RedisServer, Service, wait_for

LONG_NUMBER = 4111111111111111113
URLS = [f"https://shop.example/{'a' * 60}/{n}/{'b' * 60}.html" for n in range(30)]


def rule(name, value=50, field="amount", op=">"):
    return {"name": name, "when": [{"field": field, "op": op, "value": value}], "then": "review"}


def send(service, method, path, body):
    request = urllib.request.Request(
        f"{service.url}/v1/{path}", json.dumps(body).encode(), method=method
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def set_policy(service, **parts):
    return send(service, "PATCH", "fraud/policy", parts)


def policy(service):
    return service.request("/v1/fraud/policy")[1]


def train(service, count, prefix):
    transactions, labels = traffic(count, prefix=prefix)
    for start in range(0, count, 200):
        service.post(
            "transactions", [t | {MARKUP: t["risk"]} for t in transactions[start : start + 200]]
        )
        service.post("labels", labels[start : start + 200])


def press(part, name):
    part.get_by_role("button", name=name, exact=True).click()


def box(part, label):
    return part.get_by_label(label, exact=True)


@pytest.fixture(scope="module")
def service(tmp_path_factory, compiled):
    folder = tmp_path_factory.mktemp("console")
    with RedisServer(folder) as server:
        variables = {
            "redis": server.url,
            "fraud__early_label_wait": "4s",
            "entity_key": "a secret for tests only",
        }
        with Service(folder, "--entity", "card", **variables) as running:
            train(running.ready(), 800, "t")
            running.redis = server
            yield running


def test_the_overview_has_counts_and_a_span_that_survives_back(service, visit):
    page = visit(service, "fraud")
    drawn(page, "Decisions", "Quality", "Scores", "Members' weights")
    expect(figure(page, "Declined")).to_have_text(re.compile(r"% [\d,]+ of 800"))
    check_page(page)
    box(page, "Time span").select_option("month")
    page.get_by_role("link", name="Rules", exact=True).click()
    for span in "month", "quarter-hour":
        page.go_back()
        expect(box(page, "Time span")).to_have_value(span)

    # It takes tens of thousands of transactions to show gaming, or to make a backfill last.
    expect(card(page, "Fields being gamed")).to_contain_text("No field shows any sign")
    gamed = {"field": MARKUP, "since": 1.75e9, "evidence": [{"text": MARKUP}], "response": "None."}
    maturity = {"seconds": 12.1 * 86400, "estimated": True, "reports": 6}
    model = service.request("/v1/fraud/model")[1]
    model |= {"backfill": {"done": 0.4}, "gaming": [gamed], "maturity": maturity}
    page.route("**/v1/fraud/model", lambda route: route.fulfill(json=model))
    page.reload()
    expect(page.get_by_text("Backfill: 40% done")).to_be_visible()
    expect(rows(card(page, "Fields being gamed")).locator("td")).to_have_text(
        [re.compile(re.escape(MARKUP) + "since .*2025"), f"{MARKUP}None."]
    )
    expect(page.get_by_text("12.1 days, estimated from 6")).to_be_visible()


@pytest.mark.parametrize("id_", [".", "..", "-", "a/../b?c#d", " x"])
def test_any_id_can_be_given_in_the_query(service, id_):
    stored = service.post("transactions", {"id": id_})[1]["id"]
    assert service.request(f"/v1/transactions/-?{urlencode({'id': stored})}")[1]["id"] == stored


def test_a_rule_is_written_tried_saved_and_rolled_back(service, visit):
    set_policy(service, rules=[kept := rule("kept", LONG_NUMBER, "order", "==")])
    page = visit(service, "fraud/rule")
    expect(page.locator("datalist option[value='card.count_1h']")).to_be_attached()
    box(page, "Name").fill(MARKUP)
    box(page, "Then").select_option("decline")
    box(page, "Order").select_option("0")
    box(page, "Field").fill("amount")
    box(page, "Value").fill("50")
    press(page, "+ Any of these")
    group = page.get_by_role("group", name="Any of these")
    box(group, "Field").first.fill("country")
    box(group, "Test").first.select_option("in")
    box(group, "Values, one a line").fill("NZ\nPE\n")
    box(group, "Field").last.fill("card")
    box(group, "Value").fill("many")
    for wrong, cause in (
        (box(group, "Value"), "takes a number"),
        (box(group, "Field").last, "no order"),
    ):
        press(page, "Save rule")
        expect(wrong).to_have_accessible_description(re.compile(cause))
        expect(wrong).to_be_focused()
        box(group, "Value").fill("2")
    box(group, "Field").last.fill("risk")
    press(page, "What would this have done?")
    met = sum(t["amount"] > 50 and (t["country"] != "KE" or t["risk"] > 2) for t in traffic(800)[0])
    expect(page.get_by_text(f"{met} meet it")).to_be_visible()
    check_page(page)
    assert len(policy(service)["rules"]) == 1

    press(page, "Save rule")
    expect(rows(page).first).to_contain_text("amount is above 50 and (country is one of NZ, PE or")
    assert policy(service)["rules"][1] == kept
    check_page(page)
    press(page, "Delete: kept")
    press(page.get_by_role("dialog"), "Delete")
    press(page, "Undo")
    expect(page.get_by_text("Deleted")).to_be_hidden()
    assert policy(service)["rules"][1] == kept

    page.get_by_role("link", name="Policy history").click()
    expect(rows(page).nth(1)).to_contain_text("Rule “kept” removed")
    check_page(page)
    rows(page).nth(3).get_by_role("button").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"Rule “{MARKUP}” removed")
    press(page.get_by_role("dialog"), "Roll back")
    expect(page.get_by_text("The earlier policy is in force.")).to_be_visible()
    assert policy(service)["rules"] == [kept]
    assert page.locator("main script, main img").count() == 0


def test_two_editors_do_not_overwrite_each_other(service, visit):
    set_policy(service, rules=[rule("a"), rule("b")])
    page = visit(service, "fraud/rule?name=a")
    box(page, "Value").fill("60")
    set_policy(service, rules=[rule("c"), rule("a", 70), rule("b", 80)])
    press(page, "Save rule")
    expect(page.get_by_role("dialog")).to_contain_text("amount is above 70")
    press(page, "Cancel")
    assert policy(service)["rules"][1] == rule("a", 70)
    press(page, "Save rule")
    press(page, "Replace their change")
    expect(page.locator("h1")).to_have_text("Rules")
    assert policy(service)["rules"] == [rule("c"), rule("a", 60), rule("b", 80)]


def test_thresholds_are_tried_and_saved(service, visit):
    page = visit(service, "fraud/thresholds")
    box(page, "Decide by").select_option("score")
    box(page, "Review above").fill("0.9")
    press(page, "Save thresholds")
    expect(box(page, "Decline above")).to_have_accessible_description(
        re.compile("no threshold may")
    )
    box(page, "Review above").fill("0.01")
    press(page, "What would this have done?")
    expect(page.get_by_text(re.compile(r"\d+ from approve to review"))).to_be_visible()
    check_page(page)
    press(page, "Save thresholds")
    expect(figure(page, "Review above")).to_have_text("1.0%")


def test_a_list_of_urls_pages_sorts_and_keeps_still_under_the_pointer(service, visit):
    page = visit(service, "fraud/lists")
    box(page, "Field").fill("page")
    box(page, "Values, one a line").fill("\n".join(URLS))
    press(page, "What would this have done?")
    expect(page.get_by_text("decisions would change")).to_be_visible()
    press(page, "Save")
    entries = rows(card(page, "Entries"))
    expect(page.get_by_text("1 to 25 of 30")).to_be_visible()
    check_page(page)
    press(page, "Field")
    press(page, "Next")
    page.reload()
    expect(entries).to_have_count(5)
    expect(entries.first).to_contain_text(URLS[4])
    page.go_back()

    remove = page.get_by_role("button", name=f"Remove: {URLS[29]}")
    remove.hover()
    place = remove.bounding_box()
    for _ in range(2):
        page.mouse.down(), page.mouse.up()
        expect(entries.first).to_have_class("gone")
    assert remove.bounding_box() == place
    assert set(service.request("/v1/fraud/lists")[1]["block"]["page"]) == set(URLS[:29])
    press(page, "Undo")
    expect(page.get_by_text("1 to 25 of 30")).to_be_visible()

    page.keyboard.press("/")
    page.keyboard.type("/17/")
    expect(entries).to_have_count(1)
    page.set_viewport_size(PHONE)
    expect(page.get_by_role("button", name=f"Remove: {URLS[17]}")).to_be_in_viewport(ratio=1)


def test_versions_and_the_shadow_are_compared_promoted_and_rolled_back(service, visit):
    page = visit(service, "fraud/versions")
    press(page, "Start a shadow")
    box(page, "Learner").select_option("plain")
    press(page, "Start")
    expect(card(page, "Shadow")).to_contain_text("Plain learner")
    train(service, 200, "s")
    page.reload()
    expect(card(page, "Shadow")).to_contain_text("Average precision")
    expect(card(page, "Compare versions")).to_contain_text("mixture learner")
    press(page, "Promote")
    press(page.get_by_role("dialog"), "Promote")
    expect(card(page, "Compare versions")).to_contain_text("plain learner")
    before = rows(card(page, "Saved versions")).nth(1)
    before.get_by_role("button", name="Pin").click()
    press(page, "What would this have done?")
    expect(page.get_by_role("dialog")).to_contain_text("decisions would change")
    check_page(page)
    press(page.get_by_role("dialog"), "Pin")
    expect(page.get_by_text("is pinned")).to_be_visible()
    check_page(page)
    before.get_by_role("button", name="Roll back").click()
    press(page.get_by_role("dialog"), "Roll back")
    expect(page.get_by_text("is pinned")).to_be_hidden()
    assert service.request("/v1/fraud/model")[1]["learner"] == "mixture"


def test_a_viewer_is_offered_no_change(service, visit):
    set_policy(service, rules=[rule("a")])
    page = visit(service, "nowhere")
    expect(page.locator("h1")).to_have_text("No such page")
    page.route("**/v1/me", lambda route: route.fulfill(json={"name": "v", "role": "viewer"}))
    page.goto(f"{service.url}/#/fraud/rules")
    page.reload()
    expect(page.get_by_text("New rule")).to_have_count(0)
    expect(page.get_by_role("button", name="Delete")).to_have_count(0)
    page.get_by_role("link", name="a", exact=True).click()
    expect(box(page, "Name")).to_be_disabled()


def test_privacy_figures_are_exact_and_every_release_is_reached(service, visit):
    page = visit(service, "privacy")
    press(page, "Set the budget")
    box(page, "Epsilon").fill("0.1234567")
    box(page, "Delta").fill("1e-7")
    press(page, "Save")
    expect(figure(page, "Delta")).to_contain_text("1e-7")

    def release(n, epsilon):
        asked = {"rows": [{"x": n}, {"x": 1}], "column": "x", "bounds": [0, 99], "epsilon": epsilon}
        status, answer = service.post("releases/mean", asked)
        assert status == 200, answer

    for n in range(26):
        release(n, 0.0004)
    page.reload()
    expect(rows(page).first).to_contain_text("0.0004")
    drawn(page, "The best that an attacker can do")
    check_page(page)
    release(26, float(figure(page, "Remaining").inner_text().split()[0]))
    press(page, "Next")
    expect(rows(page).last.locator("td").first).to_have_text("1")


def test_a_resent_label_waits_dies_once_and_is_marked_when_mended(service, visit):
    def letters():
        return service.request("/v1/dead-letters")[1]

    def resend(event):
        press(page, "Open")
        box(page, "The event").fill(json.dumps(event))
        with page.expect_response("**/resend"):
            press(page, "Resend")

    service.post("labels", {"id": "lost", "label": 1})
    wait_for(letters)
    page = visit(service, "system/dead-letters")
    resend({"id": "lost"})
    expect(box(page, "The event")).to_have_accessible_description(re.compile("label: is missing"))
    check_page(page)
    page.keyboard.press("Escape")
    resend({"id": "lost", "label": 1})
    expect(page.get_by_text("The label is waiting")).to_be_visible()
    wait_for(lambda: [each["status"] for each in letters()] == ["dead"])
    page.reload()
    expect(rows(page)).to_contain_text(["and refused again"])
    resend({"id": "t7", "label": 1})
    page.reload()
    expect(rows(page).locator(".tag")).to_have_text(["mended"])
    assert service.request("/v1/transactions/t7")[1]["label"] == 1


def test_refusals_a_full_redis_and_an_outage_are_shown(service, visit):
    service.post("transactions", [{"amount": 1}, {"id": "fine"}, {"amount": 2}])
    service.post("labels", b"{")
    page = visit(service, "system")
    refusals, banner = rows(card(page, "Refused over HTTP")), page.locator("#trouble")
    expect(refusals.filter(has_text="id: is missing").locator(".number")).to_have_text("2")
    expect(refusals.filter(has_text="not JSON")).to_contain_text("labels")
    expect(page.locator("#connection")).to_have_text("Live")

    service.redis.client.config_set("maxmemory", 1)
    expect(banner).to_contain_text("Redis is full")
    expect(page.locator("#connection")).to_have_text("In trouble")
    service.redis.kill()
    expect(banner).to_contain_text("Redis is not answering")
    assert service.post("transactions", {"id": "during"})[0] == 503
    service.redis.start()
    expect(page.locator("#connection")).to_have_text("Live")
    expect(banner).to_be_hidden()
    expect(card(page, "Outages")).to_contain_text("Redis")
    expect(refusals.filter(has_text="503")).to_contain_text("transactions")
    expect(card(page, "Throughput").locator(".shapelayer path").first).to_be_attached()
    check_page(page)

    service.stop()
    expect(banner).to_contain_text("The service is not answering")
    service.start()
    expect(page.locator("#connection")).to_have_text("Live")
    page.reload()
    expect(refusals.filter(has_text="id: is missing")).to_be_visible()
