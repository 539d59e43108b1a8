"""Every number that a study shows. Tables in, tables out: no files and no HTML."""
