//! The Model Context Protocol client of the Terret agent harness.
