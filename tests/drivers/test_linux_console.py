"""The portal's console, on a real guest."""

import pytest
from selenium.webdriver import Keys

from tests.support.visitor import visitor_at

pytestmark = [pytest.mark.guest, pytest.mark.slow]


@pytest.mark.timeout(600)
def test_typing_into_a_console_in_each_browser(linux_site):
    site = linux_site.start()
    site.wait_until_usable(lease_id := site.lease())
    for number, browser in enumerate(("chromium", "firefox")):
        with visitor_at(browser) as page:
            page.sign_in(site.daemon.url, site.tokens["alice"])
            page.go(f"lease/{lease_id}")
            page.press("Console")
            page.sees("Connected.")
            keyboard = page.driver.switch_to.active_element
            keyboard.send_keys(Keys.ENTER, "clear; echo asleep; sleep 99", Keys.ENTER)
            page.wait(lambda page=page: page.text(".screen").strip() == "asleep", "clear screen")
            keyboard.send_keys(Keys.CONTROL, "c")
            page.wait(lambda page=page: page.text(".screen").strip().endswith(("$", "#")), "prompt")
            keyboard.send_keys(
                rf"printf '\033[31m<b>%d</b>\033[m\n' $((6 * 7 + {number}))x", Keys.BACKSPACE, Keys.ENTER
            )
            page.sees(f"<b>{42 + number}</b>", within=".fg-red")
            assert page.barriers() == []
            keyboard.send_keys(Keys.SHIFT, Keys.TAB)
            assert page.driver.switch_to.active_element.text == "Up"
            if browser == "firefox":
                site.client.end(lease_id)
                page.sees("Connect again")
            assert page.take_errors() == []
