"""Phantoms that give the console something to show, and clients that use it."""

import re
import shutil
from contextlib import contextmanager
from dataclasses import replace

from playwright.sync_api import sync_playwright

from service.phantom.anatomy import PhantomLesion, head_motion
from service.phantom.patient import PhantomVisit, course

SPACING_MM = (2, 2, 2.5)
PASSWORD = "a password of my own"
MARKUP = "<injected>"
MARKED_ID, MARKED_NAME, MARKED_ROI = f'=1+1"{MARKUP}', f"{MARKUP}^O'Hara & 山田", f'GTV1 "{MARKUP}"'


def ball(name, centre_mm, radius_mm):
    return PhantomLesion(name, centre_mm, (radius_mm,) * 3)


def staged(patient_id, first, second):
    """A first course, and the adaptation scan with the head in another pose."""
    small = {"spacing_mm": SPACING_MM, "field_mm": (150, 180, 110)}
    return [
        PhantomVisit(patient_id, 0, first, fractions=3, **small),
        PhantomVisit(patient_id, 30, second, pose=head_motion((4, -3, 6), (5, -4, 3)), **small),
    ]


def doubtful(patient_id, roi_name="GTV1"):
    """At the second visit one lesion has shrunk in place, and the other lies just beside where it was."""
    steady = ball("GTV2", (30, -24, -8), 8)
    return staged(
        patient_id, [ball(roi_name, (-28, 22, 6), 6), steady], [ball(roi_name, (-28, 32, 6), 5), steady.scaled(0.6)]
    )


def resected(patient_id):
    return staged(patient_id, [ball("GTV cavity", (24, 20, 4), 9)], [])[0]


def objects(visits, **attributes):
    found = [one for visit in visits for one in visit.objects]
    for one in found:
        one.update(attributes)
    return found


def smallest_cohort():
    """Ten patients with three lesions each: their first two visits, and the rows of their outcomes' table.

    A lesion that will not respond has barely shrunk at the second visit, so that even thirty pass the release gate.
    """
    for seed in range(10):
        pre, intra, follow_up = course(seed, 3, SPACING_MM)
        ratios = [b.volume_mm3 / a.volume_mm3 for a, b in zip(pre.lesions, follow_up.lesions, strict=True)]
        early = [lesion.scaled(0.4 + 0.35 * ratio) for lesion, ratio in zip(pre.lesions, ratios, strict=True)]
        rows = [
            f"{pre.patient_id},L{number},{follow_up.study.day},{lesion.volume_mm3:.0f}"
            for number, lesion in enumerate(follow_up.lesions, 1)
        ]
        yield [pre, replace(intra, lesions=early, fractions=0)], rows


def log_in(client, name, password=PASSWORD, address="/login"):
    """Logs an httpx client in as a browser would, and gives it the CSRF header that the pages send."""
    csrf = re.search(r'name="csrf" value="(.+?)"', client.get("/login").text)[1]
    answer = client.post(address, data={"name": name, "password": password, "csrf": csrf}, follow_redirects=False)
    if answer.status_code == 303:
        client.headers["X-CSRF-Token"] = re.search(r'name="csrf" content="(.+?)"', client.get("/account").text)[1]
    return answer


def first_login(page, log):
    """Logs a page in with the password that `serve` printed, and changes that."""
    name, password = re.search(r"Log in as (\S+) with the one-time password (\S+)", log).groups()
    page.goto("/")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Log in").click()
    page.get_by_label("One-time password").fill(password)
    page.get_by_label("New password").fill(PASSWORD)
    page.get_by_label("Once more").fill(PASSWORD)
    with page.expect_navigation():
        page.get_by_role("button", name="Change the password").click()


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()
