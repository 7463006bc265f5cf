"""PeakScope: single-cell ATAC-seq analysis without code."""
