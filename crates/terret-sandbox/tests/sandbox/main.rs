//! What commands can and cannot do, in each kind of sandbox.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

mod docker;
mod files;
mod git;
mod neighbours;
mod network;
mod processes;
mod rig;

use terret_base as _;
use terret_sandbox as _;

/// Runs `async fn(Kind)`s as tests, once for each kind named.
macro_rules! in_each {
    ([$($kind:ident),+]: $tests:tt) => { $(crate::in_each!($kind $tests);)+ };
    (docker $tests:tt) => {
        crate::in_each!(docker Docker $tests #[ignore = "needs a Docker engine: see .ci/setup/docker"]);
    };
    (native $tests:tt) => { crate::in_each!(native Native $tests #[allow(unused)]); };
    (native_user $tests:tt) => { crate::in_each!(native_user NativeUser $tests #[allow(unused)]); };
    (landlock $tests:tt) => { crate::in_each!(landlock Landlock $tests #[allow(unused)]); };
    (landlock_user $tests:tt) => { crate::in_each!(landlock_user LandlockUser $tests #[allow(unused)]); };
    (none $tests:tt) => { crate::in_each!(none None $tests #[allow(unused)]); };
    ($module:ident $kind:ident [$($test:ident),+ $(,)?] #[$attribute:meta]) => {
        mod $module {
            $(
                #[test]
                #[$attribute]
                fn $test() {
                    crate::rig::Kind::$kind.test(super::$test);
                }
            )+
        }
    };
}
use in_each;
