"""The page of an audit, in a real browser."""

import lmms_tasks
from tests.support.audits import read_sheet
from tests.support.samples import csvqa_row

SHOWN = "#answer .panel"


def test_a_sample_is_labelled_by_keyboard_reloaded_and_saved(csvqa, csvqa_run, opened, contents, tmp_path):
    csvqa([csvqa_row(n) for n in range(6)])
    run = csvqa_run("secret-model", answer=lambda n: f"Answer {n}. <img src=x onerror=alert(1)>")
    lmms_tasks.audit(run, sample=6, output=(file := tmp_path / "audit.html"))
    assert not any(text in contents(file) for text in ("secret-model", "gpt-4o", "What was read"))
    page = opened(file, 380, shown=SHOWN)
    assert page.locator("#answer h3").all_inner_texts() == ["Image", "Prompt", "Expected", "Answer"]
    assert page.evaluate("document.querySelector('.picture img').naturalWidth") > 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    for key in ("2", "2", "1", "2", "ArrowLeft", "Backspace"):
        page.keyboard.press(key)
    page.reload()
    page.wait_for_selector(SHOWN)
    assert (page.inner_text("#place"), page.inner_text("#count")) == ("Answer 4 of 6", "3 labelled")
    page.keyboard.type("22")
    page.click("#choices button:has-text('right')")
    with page.expect_download() as saving:
        page.keyboard.press("s")
    saving.value.save_as(labels := tmp_path / saving.value.suggested_filename)
    assert [row["label"] for row in read_sheet(labels)] == ["right", "right", "wrong", "right", "right", "right"]
    found = lmms_tasks.audit(run, labels=labels)["csvqa_en"]
    assert (found["accuracy"], round(found["accuracy_audited"], 1)) == (50, 83.3)


def test_a_double_click_labels_one_answer(csvqa, csvqa_run, opened, tmp_path):
    csvqa([csvqa_row(n) for n in range(6)])
    lmms_tasks.audit(csvqa_run(), sample=6, output=(file := tmp_path / "audit.html"))
    page = opened(file, shown=SHOWN)
    page.dblclick("#choices button:has-text('right')")
    assert (page.inner_text("#place"), page.inner_text("#count")) == ("Answer 2 of 6", "1 labelled")
