//! Where a Terret agent's commands run: a native sandbox, Docker, or the host.
