"""The built-in detectors, one file for a family. Each file is loaded when a check names it."""
