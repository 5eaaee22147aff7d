//! Rows that look after what a long session holds: compaction, titles and images.
