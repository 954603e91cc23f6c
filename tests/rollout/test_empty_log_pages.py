"""By botocore's model, GetLogEvents may give an empty page though there are more events."""

from tests.support.cli import on_service
from tests.support.quick_stack import pipeline_stack


def test_a_failures_report_has_the_log_behind_an_empty_page(box):
    pipeline_stack(box)
    box.faults.empty_log_pages()
    image = box.push("web:v2", behaviour="crash", logs=["starting", "no such table"])
    assert "no such table" in on_service(box, "deploy", "--image", f"app={image.reference}", code=4).text


def test_a_commands_output_is_read_on_too(box):
    pipeline_stack(box)
    box.faults.empty_log_pages()
    image = box.push("web:v2", logs=["12 rows"])
    assert "12 rows" in on_service(box, "run", "--image", f"app={image.reference}", "--", "report").text
