"""Reading and writing the warehouse's files, on a disk or in a bucket.

Read table_files.py first, which the rest of ODVS uses. file_io.py and s3_files.py lie beneath it.
"""
