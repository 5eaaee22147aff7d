//! Where session logs are kept.
