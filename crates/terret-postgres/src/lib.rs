//! A Postgres session store for the Terret agent harness.
