//! Rows that look after what a long session holds: compaction, titles and images.

mod compaction;
mod images;
mod titles;
