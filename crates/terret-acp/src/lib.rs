//! The Agent Client Protocol server of the Terret agent harness.
