"""The files of AMD's profilers. A reader for each format fills `staging`, and `sealing` makes the tables."""
