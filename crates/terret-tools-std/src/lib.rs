//! The standard tools of the Terret agent harness.
