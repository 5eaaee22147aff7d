//! The seccomp filters: calls that are refused, and calls that go to the broker.

use std::collections::BTreeMap;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, c_int, c_long};
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule, sock_filter,
};
use terret_core::kernel::BoxError;

use super::checked;
use crate::wire::Jail;

/// Calls that no build needs, and that reach past the other layers or deep into the kernel.
const NEVER: &[c_long] = &[
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_userfaultfd,
    libc::SYS_io_uring_setup,
    libc::SYS_open_by_handle_at,
    libc::SYS_syslog,
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_fsopen,
    libc::SYS_mount_setattr,
];
/// The bits of a socket's type that are not flags.
const TYPE: SeccompCmpOp = MaskedEq(0xf);
/// Set in the numbers of x86-64's second calling convention, which no rule names.
const X32: u32 = 0x4000_0000;

/// A call matches when all of these hold of its arguments.
type Case = (c_long, Vec<(u8, SeccompCmpOp, c_int)>);

pub(super) fn deny(jail: &Jail, brokered: bool) -> Result<(), BoxError> {
    let mut cases: Vec<Case> = NEVER.iter().map(|call| (*call, Vec::new())).collect();
    cases.push((libc::SYS_ioctl, vec![(1, Eq, libc::TIOCSTI as c_int)]));
    // A network namespace does not hold in a socket to the hypervisor.
    cases.push((libc::SYS_socket, vec![(0, Eq, libc::AF_VSOCK)]));
    if brokered {
        cases.extend(unconnected(jail.offline));
    }
    let instruction = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut program = vec![
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, X32, 1),
        instruction(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
    ];
    program.extend(compile(cases, SeccompAction::Errno(libc::EPERM as u32))?);
    Ok(seccompiler::apply_filter(&program)?)
}

/// The ways to send without a `connect`, which the broker would therefore not see.
fn unconnected(offline: bool) -> Vec<Case> {
    let mut cases = Vec::new();
    for call in [libc::SYS_socket, libc::SYS_socketpair] {
        cases.extend([libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| (call, vec![(0, Eq, AF_UNIX), (1, TYPE, kind)])));
    }
    if offline {
        cases.push((libc::SYS_socket, [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK].map(|known| (0, Ne, known)).into()));
        for family in [AF_INET, AF_INET6] {
            let kinds = libc::SOCK_STREAM + 1..=10;
            cases.extend(kinds.map(|kind| (libc::SYS_socket, vec![(0, Eq, family), (1, TYPE, kind)])));
            cases.push((libc::SYS_socket, vec![(0, Eq, family), (2, Ne, 0), (2, Ne, libc::IPPROTO_TCP)]));
        }
        let fast_open = |(call, flags)| (call, vec![(flags, MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN)]);
        cases.extend([(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)].map(fast_open));
    }
    cases
}

/// Makes these calls, of this thread and its future children, wait for whoever reads the descriptor.
pub(super) fn refer(calls: impl Iterator<Item = c_long>) -> Result<OwnedFd, BoxError> {
    // seccompiler has no action for this, so another one holds its place.
    let mut program = compile(calls.map(|call| (call, Vec::new())).collect(), SeccompAction::Log)?;
    for verdict in program.iter_mut().filter(|it| u32::from(it.code) == libc::BPF_RET && it.k == libc::SECCOMP_RET_LOG)
    {
        verdict.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr().cast() };
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the program outlives the call, which returns a descriptor that nothing else owns.
    unsafe {
        let listener =
            checked(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program))?;
        Ok(OwnedFd::from_raw_fd(listener as c_int))
    }
}

fn compile(cases: Vec<Case>, action: SeccompAction) -> Result<BpfProgram, BoxError> {
    let mut rules = BTreeMap::<i64, Vec<SeccompRule>>::new();
    for (call, tests) in cases {
        let rules = rules.entry(call).or_default();
        let test = |(index, op, value)| SeccompCondition::new(index, SeccompCmpArgLen::Dword, op, value as u64);
        if !tests.is_empty() {
            rules.push(SeccompRule::new(tests.into_iter().map(test).collect::<Result<_, _>>()?)?);
        }
    }
    Ok(SeccompFilter::new(rules, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?.try_into()?)
}
