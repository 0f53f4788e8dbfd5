"""Drives the page of `seam graph` in Chromium: folding, search, details and zoom.

It needs the playwright package, and a chromium on the PATH. Screenshots go to the cache.
"""

import shutil
from pathlib import Path

from common import CACHE, ROOT, Scoreboard, seam
from playwright.sync_api import Page, sync_playwright

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
FOLDER = CACHE / "graph-page"
DEMO = ROOT / "internal/demo"


def show(page: Page, name: str, *args: str | Path) -> None:
    file = FOLDER / f"{name}.html"
    seam("graph", *args, "--target", "sm8650", "--placement", "max", "-o", file)
    page.goto(file.as_uri())
    page.screenshot(path=FOLDER / f"{name}.png")


def overlaps(page: Page) -> int:
    script = "boxes => boxes.map(box => box.getBoundingClientRect().toJSON())"
    boxes = page.eval_on_selector_all(".box rect", script)
    return sum(
        a["left"] < b["right"]
        and b["left"] < a["right"]
        and a["top"] < b["bottom"]
        and b["top"] < a["bottom"]
        for i, a in enumerate(boxes)
        for b in boxes[:i]
    )


def network(board: Scoreboard, page: Page) -> None:
    show(page, "network", DEMO / "tinynet/tiny.onnx")
    board.holds("both regions are drawn", page.locator(".region").count() == 2)
    board.holds("the seam has its bytes", page.text_content(".seam-label") == "4 KiB")
    page.locator(".box", has_text="non_zero").click()
    board.holds("a click gives the rule", "shape.data-dependent" in page.inner_text("#details"))
    page.screenshot(path=FOLDER / "details.png")
    before = page.get_attribute("#scene", "transform")
    page.click("#zoom-in")
    board.holds("it zooms", page.get_attribute("#scene", "transform") != before)


def decoder(board: Scoreboard, page: Page) -> None:
    show(page, "decoder", DEMO / "tinyllm/tiny.gguf")
    folded = page.locator(".box").count()
    board.holds("layers are folded", page.locator(".folded").count() > 0)
    page.fill("#search", "blk.2.ffn_down")
    page.press("#search", "Enter")
    board.holds("search opens a fold", page.locator(".box").count() > folded)
    board.holds("and selects the node", "blk.2.ffn_down" in page.inner_text("#details"))
    board.at_most("boxes that overlap", overlaps(page), 0)
    page.screenshot(path=FOLDER / "search.png")


def main() -> None:
    board = Scoreboard()
    FOLDER.mkdir(parents=True, exist_ok=True)
    faults: list[str] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda r: None if r.url.startswith("file:") else faults.append(r.url))
        network(board, page)
        decoder(board, page)
    board.holds("no script error, and no request", not faults, "; ".join(faults))
    board.finish()


if __name__ == "__main__":
    main()
