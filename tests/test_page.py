"""`report --format html` in Chromium, on captures from an H100 and from the fake driver."""

import base64
import csv
import gzip
import io
import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from support import (
    CAPTURES,
    GPUTIME,
    assert_refused,
    gputime,
    nvcc,
    output_of,
    query,
    record,
    script,
    summary_of,
)

DEEP, STEP = CAPTURES / "code/known_deep.gputime", CAPTURES / "parts/step_callers.gputime"
PAUSES, KNOWN = CAPTURES / "parts/pauses.gputime", CAPTURES / "known.gputime"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("google-chrome")
        )


@pytest.fixture
def opened(browser):
    """Fails the test if the page logs anything, or asks for anything but itself."""
    context = browser.new_context(
        viewport={"width": 1400, "height": 1000}, permissions=["clipboard-read", "clipboard-write"]
    )
    faults, page = [], context.new_page()
    page.on("pageerror", faults.append)
    page.on("console", faults.append)
    page.on("dialog", faults.append)
    page.on("request", lambda request: request.url.endswith("/page.html") or faults.append(request.url))

    def open_page(capture, *options):
        output_of("report", capture, "--format", "html", "-o", "page.html", *options)
        page.goto(Path("page.html").resolve().as_uri())
        page.wait_for_selector("main:not([aria-busy])")
        return page

    yield open_page
    context.close()
    assert not faults


def copied(holder):
    holder.get_by_role("button", name=re.compile("^Cop")).first.click()
    expect(holder.get_by_role("button", name="Copied").first).to_be_visible()
    return list(csv.DictReader(io.StringIO(holder.page.evaluate("navigator.clipboard.readText()"))))


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def pick(page, kernel):
    page.locator("#kernels").get_by_role("cell", name=kernel, exact=True).click()
    expect(page.locator("#details h2")).to_have_text(kernel)


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def first_track_tip(page):
    page.locator("#timeline canvas").hover(position={"x": 60, "y": 58})
    return page.locator("#tip").inner_text()


@pytest.mark.parametrize("capture", sorted(CAPTURES.rglob("*.gputime")), ids=lambda path: path.stem)
def test_each_capture_shows_its_summary_and_each_kernel(opened, capture):
    page, summary = opened(capture), summary_of(capture)
    notes = [finding["message"] for finding in summary["findings"]] + summary["warnings"]
    assert page.locator("#overview li").all_inner_texts() == notes
    if summary["kernels"]:
        rows = copied(page.locator("#kernels"))
        assert [(row["name"], row["calls"], row.get("gpu_ns")) for row in rows] == [
            (one["name"], str(one["calls"]), one["gpu_ns"] and str(one["gpu_ns"]))
            for one in summary["kernels"]
        ]
        page.locator("#kernels tr[tabindex='0']").focus()
    for kernel in summary["kernels"][:8]:
        expect(page.locator("#details h2")).to_have_text(kernel["name"])
        assert not re.search(
            "NaN|undefined|Infinity|null", page.locator("main").inner_html().replace("nullptr", "")
        )
        press(page, "ArrowDown")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_overview_has_its_four_charts_in_both_themes(opened):
    page = opened(STEP)
    assert page.locator("#overview h3").all_inner_texts() == [
        "Utilisation",
        "SM activity",
        "DRAM traffic",
        "Memory",
    ]
    expect(card(page, "Memory").get_by_role("img")).to_have_accessible_name("Memory allocated, up to 329 MiB")
    look = "[getComputedStyle(document.body).backgroundColor, document.querySelector('canvas').toDataURL()]"
    light = page.evaluate(look)
    page.get_by_role("button", name="Light / dark").click()
    assert all(one != other for one, other in zip(light, page.evaluate(look), strict=True))


def test_the_kernel_table_sorts_and_filters(opened):
    page, kernels = opened(STEP), summary_of(STEP)["kernels"]
    table = page.locator("#kernels")
    table.get_by_role("button", name="Registers").click()
    page.get_by_role("searchbox").fill("GEMM")
    wanted = sorted((one["registers"] for one in kernels if "gemm" in one["full_name"].lower()), reverse=True)
    assert [int(row["registers"]) for row in copied(table)] == wanted
    assert table.locator("tr[tabindex]").count() == len(wanted) > 5


def test_the_timeline_links_launches_and_calls_by_keyboard(opened):
    page = opened(PAUSES)
    page.locator("#timeline canvas").focus()
    press(page, "ArrowRight")
    (first,) = query(PAUSES, "SELECT start_ns / 1e9 AS s FROM kernels ORDER BY start_ns LIMIT 1")
    readout = page.locator(".readout")
    expect(readout).to_contain_text(
        re.compile(rf"^inside\s.*from {first['s']:.9f} s.*started by cuLaunchKernel")
    )
    expect(page.locator("#details h2")).to_have_text("inside")
    press(page, "ArrowRight " * 10 + "l")
    expect(readout).to_contain_text(re.compile(r"^cudaGraphLaunch\s.*started node .* later, then 1 more"))
    press(page, "ArrowUp")
    expect(readout).to_contain_text(re.compile(r"^round\s.*thread 1 ranges"))


def test_the_timeline_zooms_and_pans_by_mouse(opened):
    page = opened(KNOWN)
    canvas = page.locator("#timeline canvas")
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    y, copy_y = box["y"] + 58, box["y"] + 78

    def clicked(x, y):
        page.mouse.click(x, y)
        return page.locator(".readout").inner_text()

    canvas.focus()
    press(page, "ArrowRight f")
    launch = page.locator(".readout").inner_text()
    press(page, "Escape")
    right = box["x"] + box["width"] - 110
    assert clicked(right, y) == launch and launch.startswith("copy_coalesced")
    page.keyboard.down("Control")
    for _ in range(6):
        page.mouse.wheel(0, -50)
    page.keyboard.up("Control")
    page.mouse.down()
    page.mouse.move(right - 600, y, steps=3)
    page.mouse.up()
    assert (clicked(right - 600, y), clicked(right - 700, y)) == (launch, launch)
    assert clicked(right, copy_y).startswith("Drag to pan")


def test_a_kernels_cards(opened):
    page = opened(DEEP)
    pick(page, "shared_limited")
    expect(card(page, "Occupancy by shared memory")).to_contain_text("Now 12.5%, at 48 KiB.")
    expect(card(page, "Durations")).to_contain_text("3 launches")
    pick(page, "odd_lanes_loop")
    assert re.search(r"DRAM 3.35 TB/s", card(page, "Roofline").text_content())
    assert re.search(r"peak 6[67]\.\d TFLOP/s", card(page, "Roofline").text_content())
    mix = {row["name"]: int(row["warp_all_launches"]) for row in copied(card(page, "Opcode mix"))}
    assert (mix["FFMA"], sum(mix.values())) == (3 * 1000 * 4096 * 8, 3 * 131_760_128)
    expect(card(page, "Active lanes").get_by_role("img")).to_have_accessible_name(re.compile("lanes: 16 99"))
    assert {row["name"]: row["value"] for row in copied(card(page, "Counters"))}[
        "instructions"
    ] == "131760128"
    pick(page, "one_block_spin")
    cells, tips = card(page, "SMs").locator(".sms").first.locator("i"), []
    for cell in (cells.first, cells.last):
        cell.hover()
        tips.append(page.locator("#tip").inner_text())
    assert tips == ["Number 1 of 132 by cycles with work\n99.6%", "Number 132 of 132 by cycles with work\n0%"]


def test_lines_and_instructions_light_each_other_up(opened):
    page = opened(DEEP)
    pick(page, "copy_strided")
    source, ptx, sass = (page.get_by_role("listbox", name=name) for name in ("Source", "PTX", "SASS"))
    source.get_by_text("in[i * 8]").click()
    expect(sass.locator(".lit", has_text="LDG")).to_contain_text("32 sectors a request, 4 needed")
    expect(ptx.locator(".lit", has_text="ld.global")).to_have_count(1)
    sass.get_by_text("S2R").first.click()
    expect(source.locator(".lit")).to_have_text([re.compile("int i = blockIdx.x")])
    press(page, "ArrowUp")
    expect(source.locator(".lit")).to_have_text([re.compile("void copy_strided")])
    page.get_by_role("combobox", name="Measure").select_option(label="Excess global sectors")
    expect(sass.get_by_role("option").filter(has_text="100%").filter(has_text="44 M")).to_contain_text("LDG")
    assert sum(int(row["warp"]) for row in copied(card(page, "Source"))) == 3 * 7_340_032


def test_only_the_source_near_measured_code_is_in_the_page():
    text = output_of("report", DEEP, "--format", "html", "--kernel", "copy_strided")
    data = b"".join(
        gzip.decompress(base64.b64decode(one)) for one in re.findall(r'data-name="\w+">([^<]*)', text)
    )
    assert (b"in[i * 8]" in data, b"cudaMalloc(&in" in data, b"one_block_spin" in data) == (
        True,
        False,
        False,
    )


def test_flame_graphs_widen_a_frame(opened):
    page = opened(STEP)
    backward = card(page, "Callers").get_by_role("button", name=re.compile("^backward pass"))
    whole = card(page, "Callers").get_by_role("button", name=re.compile("^all "))
    assert 0.4 < backward.bounding_box()["width"] / whole.bounding_box()["width"] < 0.7
    whole.focus()
    press(page, "ArrowDown Enter")
    assert backward.bounding_box()["width"] == whole.bounding_box()["width"]
    frames = card(opened(PAUSES), "Ranges").locator(".flame button")
    assert frames.all_inner_texts() == ["all  758 ms", "all  758 ms", "round  758 ms"]


def test_names_and_source_lines_stay_text(opened, fake_gpu):
    evil = '=1+1</script><img src=x onerror="alert(1)">$policy'
    Path("evil.cu").write_text(f'extern "C" __global__ void k(int* p) {{\n*p = 1;  // {evil}\x1b[2J\n}}\n')
    nvcc("-cubin", "-arch=sm_90", "-lineinfo", "evil.cu", "-o", "evil.cubin")
    source = f"""
        import gputime
        begin()
        with gputime.range({evil!r}):
            launch(compiled("k", open("evil.cubin", "rb").read(), 4, ns=9_000_000))
            launch(kernel({evil!r} + "\\n\\u202e", 1_000_000), grid=1), wait()
    """
    page = opened(record("--hotspots", *script("on_cuda", source), env=fake_gpu).capture)
    expect(page.get_by_role("listbox", name="Source")).to_contain_text(evil + r"\x1b[2J")
    expect(page.locator("#overview .finding", has_text=evil)).to_have_count(1)
    pick(page, evil + r"\n\u202e")
    assert copied(page.locator("#kernels"))[1]["name"] == "'" + evil + r"\n\u202e"
    assert copied(card(page, "Ranges"))[0]["name"] == "'" + evil
    assert page.locator("img").count() == 0


def test_a_long_run_is_thinned_and_any_stretch_is_whole(opened, fake_cuda):
    source = (
        "begin(); cuda.fakeLaunchMany(kernel('k', 100), 500_000); launch(kernel('long', 9_000_000)); wait()"
    )
    capture = record(*script("on_cuda", source), env=fake_cuda).capture
    page = opened(capture)
    assert first_track_tip(page).endswith("500,001 launches, 59 ms in all")
    expect(page.locator("#timeline .warning")).to_contain_text("Thinned: it draws 500,001 launches as")
    page.locator("#timeline canvas").focus()
    press(page, "w " * 8)
    options = page.locator("#timeline code").inner_text().split()
    from_ns, to_ns = (float(seconds) * 1e9 for seconds in options[1::2])
    sql = f"SELECT count(*) AS n FROM kernels WHERE start_ns + gpu_ns > {from_ns} AND start_ns < {to_ns}"
    assert f"\n{query(capture, sql)[0]['n']:,} launches" in first_track_tip(opened(capture, *options))
    assert opened(capture, "--from", "0").locator("#timeline .warning").count() == 0


def test_a_run_without_gpu_work_says_so(opened):
    expect(opened(record("true").capture).locator("#overview")).to_contain_text("No GPU work")


@pytest.mark.parametrize(
    ("form", "name"), [("html", "known.gputime.html"), ("perfetto", "known.gputime.pftrace")]
)
def test_a_terminal_gets_the_name_of_a_file(form, name):
    main, terminal = pty.openpty()
    done = subprocess.run(
        [*GPUTIME, "report", KNOWN, "--format", form], stdout=terminal, stderr=subprocess.PIPE, text=True
    )
    os.close(main), os.close(terminal)
    assert done.stderr == f"gputime: Saved {name}\n"
    assert Path(name).read_bytes() == output_of("report", KNOWN, "--format", form, text=False)
    assert_refused(gputime("report", KNOWN, "--format", form, "--by", "kernel"), "Leave out --by")
