"""Reading and writing the warehouse's files, on a disk or in a bucket."""
