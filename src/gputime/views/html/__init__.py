"""The report as one web page. Python writes the overview and packs the data; `page/` draws the rest."""
