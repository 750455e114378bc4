from tests.docs.reference import pages


def test_the_generated_pages_match_the_code():
    stale = [path.name for path, text in pages().items() if path.read_text("utf-8") != text]
    assert not stale, "Run `make reference`, and commit the result."
