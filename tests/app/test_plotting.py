import pytest

from tests.browser import needs_chromium
from trueward.plotting import check_format, save, styled
from trueward.streams.errors import OperatorError

FIGURE = styled(height=300).add_scatter(y=[1, 2])


@needs_chromium
def test_an_image_is_of_the_format_that_its_name_says(tmp_path):
    save(FIGURE, path := tmp_path / "chart.PNG")
    assert path.read_bytes().startswith(b"\x89PNG")


def test_an_image_without_a_browser_names_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("BROWSER_PATH", str(tmp_path / "absent"))
    with pytest.raises(OperatorError, match="needs Chrome or Chromium"):
        check_format(tmp_path / "chart.png")
    check_format(tmp_path / "chart.html")
