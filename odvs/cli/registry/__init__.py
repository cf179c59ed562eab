"""`odvs registry` and `odvs publish`. Read app.py first: it lists the commands."""
