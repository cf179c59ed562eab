"""The colours, logo and style sheet, and the sign-in page, which Streamlit does not draw."""

from pathlib import Path

ACCENT, INK, MUTED, LINE = "#0f766e", "#1c2530", "#5b6775", "#dfe4ea"
SERIES = (ACCENT, "#d97706", "#4f46e5", "#be185d", "#0369a1", "#4d7c0f")
THEME = {
    "theme.base": "light",
    "theme.primaryColor": ACCENT,
    "theme.linkColor": ACCENT,
    "theme.textColor": INK,
    "theme.borderColor": LINE,
    "theme.secondaryBackgroundColor": "#f4f6f8",
    "theme.baseFontSize": 15,
    "theme.showWidgetBorder": True,
    # These name the fonts that Streamlit serves itself, so none is fetched from another site.
    "theme.font": "sans-serif",
    "theme.headingFont": "sans-serif",
    "theme.codeFont": "monospace",
}
_MARK = (
    f'<rect width="32" height="32" rx="7" fill="{ACCENT}"/>'
    '<path d="M8 10h16M8 22h16" stroke="#fff" stroke-width="3" stroke-linecap="round"/>'
    '<path d="M8 16h9" stroke="#fcd34d" stroke-width="3" stroke-linecap="round"/>'
)
# The icon is drawn here, since Streamlit would fetch one of its own set from Google.
ICON = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32">{_MARK}</svg>'
LOGO = (
    f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 116 32" width="116" height="32">{_MARK}'
    f'<text x="40" y="23" font-family="sans-serif" font-size="20" font-weight="700" fill="{INK}">'
    "ODVS</text></svg>"
)
SHEET = Path(__file__).with_name("style.css").read_text("utf-8")


def sign_in_page(refused: bool) -> str:
    """Return the HTML of the form that asks for the token, with an error if one was `refused`."""
    refusal = '<p role="alert" style="color:#b42318">That is not the token.</p>' if refused else ""
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Sign in · ODVS</title><link rel="icon" href="data:,">
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: {INK}; background: #f4f6f8; margin: 0 }}
form {{ max-width: 22rem; margin: 18vh auto; padding: 2rem; background: #fff;
  border: 1px solid {LINE}; border-radius: 12px }}
input, button {{ box-sizing: border-box; width: 100%; margin-top: .5rem; padding: .6rem;
  font: inherit; border: 1px solid {LINE}; border-radius: 8px }}
button {{ margin-top: 1rem; color: #fff; background: {ACCENT}; border: 0; cursor: pointer }}
</style>
<form method="post">{LOGO}
<p style="color:{MUTED}">This explorer needs its token. Whoever runs it has set that as
ODVS_API_TOKEN.</p>{refusal}
<label>Token<input name="token" type="password" required autofocus></label>
<button>Sign in</button></form></html>"""
