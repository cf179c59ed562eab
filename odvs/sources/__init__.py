"""Reading a source (files, a URL, a database table or a frame) into rows, as ingest's first step.

Start with read.py, which picks a reader for each file and joins the results. locations/ finds and
downloads the files, containers.py unpacks them, and formats.py tells their format. The readers are
in csv/, json/, excel/ and arrow/, and all return the `SourceRows` of manifest.py. Text stays
untyped until ingest gives it a type with inference/.
"""
