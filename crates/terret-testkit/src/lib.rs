//! A model server on loopback and an editor on stdio.
