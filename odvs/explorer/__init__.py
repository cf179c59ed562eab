"""The web explorer: Streamlit pages over the library's public names.

Read app.py first: it lists the pages, which are in views/. All users' text reaches a page through
markup.py, session.py keeps a page's state, and serving.py runs the server.
"""

from odvs import extras

extras.EXPLORER.require()
