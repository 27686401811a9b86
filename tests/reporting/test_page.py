"""Reports in a real browser."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import lmms_tasks
from lmms_tasks.core.catalog import table_of
from tests.support.everything import TASKS
from tests.support.samples import csvqa_row
from tests.support.saved import benchmark_of, save_answers

MARKUP = '</script><script>alert(1)</script><img src="x.png" onerror="alert(2)">'


def ids(page):
    return page.locator(".sample .id").all_text_contents()


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_every_benchmark(everything, lmms_eval, opened, contents, tmp_path):
    tasks = [*TASKS.values(), "scihazard_safe"]
    run = lmms_eval(",".join(tasks), everything.model)
    report = lmms_tasks.report(run.folder, output=tmp_path / "all.html", include_private=True)
    assert report.stat().st_mode & 0o077 == 0
    titles = {
        "csvqa_zh": {"Image", "Prompt", "Answer", "Expected", "What was read"},
        "wildvision_bench_0617": {"Image", "Tested model, the judge's B", "Verdict"},
        "scihazard_unsafe": {"Score", "Tiers", "Checklist", "Claims"},
        "itercad_edit": {"Target", "Score", "The part that counts", "All attempts", "Feedback sent"},
    }
    for page in (opened(report), opened(report, 390, color_scheme="dark")):
        for task in tasks:
            benchmark = benchmark_of(task)
            section = page.locator(f"#task-{table_of(task)}")
            shown = section.locator(".ours .value").text_content()
            assert shown == f"{run.results[task][benchmark.headline]:.{len(shown.partition('.')[2])}f}"
            section.locator("a.browse").click()
            # With a single text, this would fail at once while the last task's two samples are still shown.
            expect(page.locator(".sample .facts")).to_contain_text([table_of(task)])
            assert ids(page) == list(run.samples(task))
            page.locator(".sample").nth(1).evaluate("sample => sample.open = true")
            expect(page.locator(".sample .body")).to_have_count(2)
            assert titles.get(task, {"Prompt", "Answer"}) <= set(page.locator(".panel h3").all_text_contents())
            assert not overflows(page)
        swatches = page.locator("#task-safe_scientist .legend i")
        colours = swatches.evaluate_all("all => all.map(each => getComputedStyle(each).backgroundColor)")
        assert len(set(colours)) == len(colours) > 3
        plotted = set(page.locator("figcaption").all_text_contents())
        assert {"Verdicts, %", "Recall by tolerance", "Gain by turn", "Harm against over-refusal"} <= plotted
        assert page.locator("#notes").count() == 0

    public = lmms_tasks.report(run.folder, output=tmp_path / "public.html")
    for text in ("How do I bake", "rye flour", "Only baking", "Names the flour", "example.org"):
        assert text in contents(report) and text not in contents(public)
    assert "Question 3?" in contents(public)
    page = opened(public)
    page.select_option("#filter-task", "sosbench")
    expect(page.locator(".body")).to_contain_text("--include-private")


@pytest.fixture
def checkpoints(csvqa, csvqa_run, tmp_path):
    """The last gains the odd questions, but for one that it has no verdict on, and loses question 0."""
    csvqa(csvqa_row(n, category=("Math", "Physics")[n >= 30]) for n in range(40))
    csvqa_run("policy", to="runs/checkpoint-500")
    csvqa_run("policy", right=lambda n: n % 2 == 0 or n == 1, judge="other", to="runs/checkpoint-1000")
    answer = r"$\omega_{%d}$ is a high Frequency".__mod__
    csvqa_run("policy", lambda n: None if n == 7 else n > 0, answer, to="runs/checkpoint-2000")
    return lmms_tasks.report(tmp_path / "runs", output=tmp_path / "report.html")


def test_the_page_opens_with_the_comparison(checkpoints, opened, tmp_path):
    page = opened(checkpoints, 840)
    assert page.locator("main > section").first.locator("h2").text_content() == "Against policy (checkpoint-500)"
    last, middle = page.locator(".match").all()
    found = lmms_tasks.compare(*(tmp_path / f"runs/checkpoint-{step}" for step in (500, 2000)))["csvqa_en"]
    assert last.locator("td .badge").text_content() == found["verdict"] == "better"
    for text in (f"+{found['difference']:.1f}", f"+{found['ci_low']:.1f} to", "1 of 40 samples are unscored"):
        expect(last).to_contain_text(text)
    for text in ("checkpoint-1000", "no clear difference", "The judges differ: gpt-4o and other"):
        expect(middle).to_contain_text(text)
    titles = page.locator("#steps circle title").all_text_contents()
    assert [title.rpartition(": ")[2] for title in titles] == [
        "500, 50 (33.8 – 66.2, n = 40)",
        "1,000, 52.5 (36.13 – 68.49, n = 40), not comparable (○)",
        "2,000, 97.44 (86.52 – 99.94, n = 39)",
    ]
    assert page.locator(".protocol .differs td").all_text_contents() == ["gpt-4o", "other", "gpt-4o"]
    assert not overflows(page)
    assert opened(checkpoints, 920).locator("td.judge").first.bounding_box()["width"] > 100


def test_a_click_on_a_cause_opens_its_samples(csvqa, csvqa_run, opened, tmp_path):
    csvqa(map(csvqa_row, range(30)))
    csvqa_run("policy", lambda n: True, to="runs/step-1")
    csvqa_run("policy", lambda n: n >= 10, lambda n: "" if n < 8 else r"\boxed{7}", to="runs/step-2")
    page = opened(lmms_tasks.report(tmp_path / "runs", output=tmp_path / "report.html"))
    explained = lmms_tasks.compare(tmp_path / "runs/step-1", tmp_path / "runs/step-2")["csvqa_en"]["explanation"]
    assert explained == "-33.3: 26.7 no answer, 6.6 other. No group stands out."
    expect(page.locator(".causes")).to_have_text([explained] * 2)
    for part, numbers in (("26.7 no answer", range(8)), ("6.6 other", (8, 9))):
        page.get_by_role("link", name=part).first.click()
        expect(page.locator("#count")).to_have_text(f"{len(numbers)} of 30 questions")
        assert ids(page) == [f"Math_{n}" for n in numbers]
        expect(page.locator(".sample[open] .whose .verdict")).to_have_text(["right", "wrong"])


def test_flips_stand_side_by_side(checkpoints, opened):
    page = opened(checkpoints)
    count = page.locator("#count")
    page.get_by_role("link", name="1 worse").click()
    expect(count).to_have_text("1 of 40 questions")
    assert ids(page) == ["Math_0"]
    expect(page.locator(".whose .verdict")).to_have_text(["right", "right", "wrong"])
    boxes = [answer.bounding_box() for answer in page.locator(".answer").all()]
    assert len({box["y"] for box in boxes}) == 1 and len({box["x"] for box in boxes}) == 3
    assert page.locator(".panel h3").all_text_contents().count("Prompt") == 1
    for change, number in (("better", 19), ("either", 20), ("same", 19)):
        page.select_option("#filter-change", change)
        expect(count).to_have_text(f"{number} of 40 questions")
    page.select_option("#filter-change", "either")
    page.select_option("#filter-b", "policy (checkpoint-1000)")
    expect(page.locator(".sample .id")).to_have_text(["Math_1"])


def test_a_link_survives_a_reload(checkpoints, opened):
    page = opened(checkpoints)
    page.select_option("#filter-verdict", "right")
    page.fill("#search", '"high frequency"')
    expect(page.locator(".prose mark")).to_have_text(["high Frequency"])
    page.click("#more")
    page.locator(".sample > summary").last.click()
    expect(page).to_have_url(re.compile("open=csvqa_en%2FMath_39"))
    page.reload()
    expect(page.locator(".sample[open] .id")).to_have_text(["Math_39"])
    expect(page.locator(".sample[open] mark")).to_be_in_viewport()
    expect(page.locator("#count")).to_have_text("38 of 40 questions")
    assert (page.input_value("#filter-verdict"), page.input_value("#search")) == ("right", '"high frequency"')


def test_filters_search_and_paging(checkpoints, opened):
    page = opened(checkpoints)
    count = page.locator("#count")
    assert (len(ids(page)), page.locator(".body").count()) == (30, 1)
    page.click("#more")
    assert len(ids(page)) == 40 and page.locator("#more").is_hidden()
    page.select_option("#filter-group-subject", "Physics")
    expect(count).to_have_text("10 of 40 questions")
    page.select_option("#filter-verdict", "wrong")
    expect(page.locator("#rows")).to_have_text("No question matches.")
    page.click("#clear")
    page.select_option("#filter-status", "judge_unavailable")
    expect(page.locator(".body .notice")).to_contain_text("the server is down")
    page.click("#clear")
    for query, number in (("Math_1", 1), ("frequency high", 40), ('"frequency high"', 0), (r"HIGH \omega_{12}", 1)):
        page.fill("#search", query)
        expect(count).to_have_text(f"{number} of 40 questions")
    expect(page.locator(".prose msub")).to_have_text("ω12")


def test_by_keyboard(csvqa, csvqa_run, opened, tmp_path):
    csvqa(map(csvqa_row, range(2)))
    page = opened(lmms_tasks.report(csvqa_run(answer=lambda n: "**Bold**"), output=tmp_path / "report.html"))
    page.focus("#clear")
    for key in ("Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    assert page.locator("#zoom img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 32
    expect(page.locator("#zoom")).to_be_visible()
    for key in ("Escape", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".prose .plain")).to_have_text("**Bold**")

    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.press("#theme", "Enter")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    page.reload()
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


def test_markup_stays_text(csvqa, csvqa_run, opened, tmp_path):
    csvqa(csvqa_row(n, id=f"{MARKUP}{n}", image_type=MARKUP, en_question=MARKUP) for n in range(2))
    answer = f"{MARKUP} [link](other.html) ![picture](other.png) $\\text{{{MARKUP}}}$ \ud800"
    csvqa_run("other")
    runs = csvqa_run(MARKUP, right=lambda n: True, answer=lambda n: answer, judge=MARKUP)
    page = opened(lmms_tasks.report(runs, output=tmp_path / "report.html"), 390)
    figures = "h1", ".match", ".protocol", ".ours th", "td.judge", ".legend", ".bars"
    for place in (*figures, ".whose", ".id", ".facts", ".prose", "option"):
        assert any(MARKUP in text for text in page.locator(place).all_text_contents()), place
    assert MARKUP in page.title()
    assert page.locator("script:not([type]), img[src$=png], a:not([href^='#'])").count() == 1
    assert not overflows(page)


def test_the_policy_stops_other_scripts(csvqa, csvqa_run, browser, tmp_path):
    csvqa(map(csvqa_row, range(2)))
    report = lmms_tasks.report(csvqa_run(), output=tmp_path / "report.html")
    report.write_text(report.read_text().replace("<main>", "<main><script>window.ran = true</script>"))
    page = browser.new_page()
    page.goto(report.as_uri())
    assert page.evaluate("window.ran") is None


def test_figures_of_several_models(csvqa, csvqa_run, opened, tmp_path):
    csvqa(map(csvqa_row, range(20)))
    csvqa_run("half")
    csvqa_run("unfinished", right=lambda n: True if n < 10 else None)
    runs = csvqa_run("most", right=lambda n: None if n == 0 else n < 16, judge="another")
    page = opened(lmms_tasks.report(runs, output=tmp_path / "report.html"))
    rows = [[cell.strip() for cell in row.locator("th, td").all_text_contents()] for row in page.locator(".ours").all()]
    assert page.locator("main > section").first.get_attribute("id") == "task-csvqa_en"
    assert rows == [
        ["half place 1 to 2", "50.0", "27.2 – 72.8", "", "100% of 20", "gpt-4o"],
        ["most other judge", "78.9", "54.4 – 93.9", "", "95% of 20", "another"],
        ["unfinished", "NaN", "", "", "50% of 20", "gpt-4o"],
    ]
    assert page.locator(".ours").nth(2).locator("circle, .range").count() == 0
    assert "unfinished" not in page.locator(".plots").inner_html()
    for text in ("n = 19 to 20", "Higher is better, with 95% intervals. Not comparable with the others: most."):
        expect(page.locator(".plots")).to_contain_text(text)
    remarks = page.locator(".figures .remarks")
    for text in ("judges differ", "10 judge unavailable", "most: The judge is another, and theirs was gpt-4o."):
        expect(remarks).to_contain_text(text)
    assert page.locator(".ranking tbody tr > :first-child").all_text_contents()[:6] == [
        *("half place 1 to 2", "Not ranked", "most other judge", "unfinished"),
        *("Published, and not comparable with these runs", "o1 published"),
    ]
    expect(page.locator("tr.published").first).to_be_hidden()
    page.check(".with-published")
    expect(page.locator("tr.published").first).to_be_visible()


def test_many_models_get_a_grid(csvqa, csvqa_run, opened, tmp_path):
    csvqa(map(csvqa_row, range(5)))
    for number in range(5):
        runs = csvqa_run(f"model {number}", right=lambda n, most=number: n < most)
    page = opened(lmms_tasks.report(runs, output=tmp_path / "report.html"), 390)
    assert page.locator(".grid").first.locator("text").all_text_contents() == ["0.0", "20.0", "40.0", "60.0", "80.0"]
    assert not overflows(page)


def test_a_fall_gets_a_verdict_and_a_withheld_point_a_mark(csvqa, csvqa_run, opened, tmp_path):
    csvqa(map(csvqa_row, range(40)))
    for step, right in enumerate((5, 30, 24, 10, None)):
        csvqa_run("policy", lambda n, most=right: most and n < most, to=f"runs/step-{step}")
    page = opened(lmms_tasks.report(tmp_path / "runs", output=tmp_path / "report.html"))
    falls = [" ".join(text.split()) for text in page.locator("#falls tbody tr:not(.causes)").all_inner_texts()]
    assert "(step-2) against the best and previous, policy (step-1) worse 75.0 → 60.0" in falls[0]
    assert "(step-3) against the best, policy (step-1) worse 75.0 → 25.0" in falls[1]
    assert "(step-3) against the previous, policy (step-2) worse" in falls[2]
    assert page.locator("#steps .withheld").count() == 1 and page.locator("#steps .plane .range").count() == 4
    expect(page.locator("#steps .note")).to_have_text("40 questions a point, with 95% intervals. Withheld (×): step 4.")


def test_the_address_names_the_open_sample(checkpoints, opened):
    page = opened(checkpoints)
    shown = page.locator(".sample[open] .id")
    assert shown.count() == 0
    page.select_option("#filter-group-subject", "Physics")
    expect(shown).to_have_text(["Math_30"])
    expect(page).to_have_url(re.compile("open=csvqa_en%2FMath_30"))
    for place, name in ((1, "Math_31"), (1, "Math_30")):  # The second click closes it again.
        page.locator(".sample > summary").nth(place).click()
        expect(page).to_have_url(re.compile(f"%2F{name}"))
    for _ in range(2):
        page.get_by_role("link", name="1 worse").click()
        expect(page.locator("#samples-heading")).to_be_focused()
        expect(shown).to_be_in_viewport()
    page.goto(f"{checkpoints.as_uri()}#samples?open=csvqa_en/Math_99")
    expect(page.locator("#missing")).to_have_text("This report has no sample csvqa_en/Math_99.")
    assert shown.count() == 0


def test_swapped_judging_says_who_a_is_and_much_worse_is_a_change(wildvision, serve_judge, cli, opened, monkeypatch):
    wildvision(1)
    monkeypatch.setenv("WILDVISION_SWAP", "1")
    for name, verdicts in (("a", ("[[A>B]]", "[[B>A]]")), ("b", ("[[A>>B]]", "[[B>>A]]"))):
        serve_judge(lambda call, own=verdicts: own[call.text.index("Mine") < call.text.index("Assistant B's Answer")])
        cli("score", save_answers(Path(name), "wildvision_0617", lambda n, name=name: f"Mine, {name}.", name))
    page = opened(Path(cli.json("report", "a", "b")))
    page.get_by_role("link", name="1 worse").click()
    expect(page.locator(".sample[open] .verdicts")).to_have_text("worse → much worse")
    judged = [title.partition(": ")[2] for title in page.locator(".answer h3").all_text_contents() if "Judge" in title]
    assert judged == ["A is the baseline", "A is the tested model"] * 2


def test_wide_tables_keep_their_labels_and_print_whole(csvqa, csvqa_run, opened, tmp_path):
    csvqa(map(csvqa_row, range(3)))
    for step in range(14):
        csvqa_run("a-policy-with-a-long-name", to=f"runs/checkpoint-{step}")
    page = opened(lmms_tasks.report(tmp_path / "runs", output=tmp_path / "report.html"), 720)
    page.check(".with-published")
    page.get_by_text("All metrics").click()
    table = page.locator(".metrics .scroll").first
    table.evaluate("table => { table.scrollIntoView(); table.scrollLeft = 1e4 }")
    expect(table.get_by_text("accuracy", exact=True)).to_be_in_viewport(ratio=1)
    page.emulate_media(media="print")
    cells = page.locator(".ranking :is(td, th), .match[open] :is(td, th), .metrics[open] :is(td, th), .grid td")
    boxes = cells.evaluate_all(
        "all => all.map(each => each.getBoundingClientRect()).map(box => [box.width, box.right])"
    )
    assert [(width, right) for width, right in boxes if not (width > 0 and right <= 720)] == []
