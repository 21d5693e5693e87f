//! Meeting as two ranks of an MPI job. MPI is loaded only to say where rank 0 listens.
#![allow(unsafe_code)]

use std::env;
use std::ffi::{CStr, CString, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};
use ferrolane_tools::ucp::{api, open_library, symbol};

use crate::control::{self, Control};

/// Handles are small integers in MPICH's ABI, and addresses in Open MPI's.
const MPICH_WORLD: usize = 0x4400_0000;
const MPICH_BYTE: usize = 0x4c00_010d;

pub struct Job {
    rank: u32,
    size: u32,
    is_open_mpi: bool,
}

impl Job {
    /// The job that started this process, if it has several ranks.
    pub fn detect() -> Option<Job> {
        let number = |name: String| env::var(name).ok()?.parse().ok();
        let of = |prefix: &str, is_open_mpi| {
            let (rank, size) =
                (number(format!("{prefix}_RANK"))?, number(format!("{prefix}_SIZE"))?);
            Some(Job { rank, size, is_open_mpi })
        };
        of("OMPI_COMM_WORLD", true).or_else(|| of("PMI", false)).filter(|job| job.size > 1)
    }

    pub fn barrier(&self, ipv6: bool) -> Result<Control> {
        ensure!(self.size == 2, "the job has {} ranks; start exactly two", self.size);
        let own_host = std::fs::read_to_string("/proc/sys/kernel/hostname")?.trim().to_owned();
        let listener = (self.rank == 0).then(|| control::listen(0, ipv6)).transpose()?;
        let mut place = [0; 128];
        if let Some(listener) = &listener {
            let text = format!("{} {own_host}", listener.local_addr()?.port());
            place[..text.len()].copy_from_slice(text.as_bytes());
        }
        self.load()?;
        self.broadcast(&mut place)?;
        if let Some(listener) = listener {
            return Control::accept(listener);
        }
        let place = CStr::from_bytes_until_nul(&place)?.to_str()?;
        let (port, host) = place.split_once(' ').context("MPI did not deliver rank 0's address")?;
        let loopback = if ipv6 { "::1" } else { "127.0.0.1" };
        Control::call(if host == own_host { loopback } else { host }, port.parse()?, ipv6)
    }

    /// Prefers the library that belongs to the launcher.
    fn load(&self) -> Result<()> {
        // An MPI may bring a UCX of its own. The one under test has to be there first, and whole.
        api()?;
        _ = [c"libucm.so.0", c"libuct.so.0"].map(open_library);
        let names: &[_] =
            if self.is_open_mpi { &["libmpi.so.40"] } else { &["libmpi.so.12", "libmpich.so.12"] };
        let launcher =
            std::fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id()));
        let folders = launcher.iter().map(|file| file.with_file_name("../lib")).chain(["".into()]);
        let mut files = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
        let found = files.any(|file| {
            CString::new(file.into_os_string().into_vec())
                .is_ok_and(|file| open_library(&file).is_ok())
        });
        ensure!(found, "cannot load {}; add the MPI's lib folder to LD_LIBRARY_PATH", names[0]);
        Ok(())
    }

    fn broadcast(&self, bytes: &mut [u8]) -> Result<()> {
        type Init = unsafe extern "C" fn(*mut c_int, *mut c_void) -> c_int;
        type Broadcast = unsafe extern "C" fn(*mut u8, c_int, usize, c_int, usize) -> c_int;
        type Finalize = unsafe extern "C" fn() -> c_int;
        // SAFETY: the signatures are MPI's, and either kind of handle is passed in one register.
        let succeeded = unsafe {
            let (byte, world) = match self.is_open_mpi {
                true => (symbol("ompi_mpi_byte\0")?, symbol("ompi_mpi_comm_world\0")?),
                false => (MPICH_BYTE, MPICH_WORLD),
            };
            let (start, length) = (bytes.as_mut_ptr(), bytes.len() as c_int);
            symbol::<Init>("MPI_Init\0")?(null_mut(), null_mut()) == 0
                && symbol::<Broadcast>("MPI_Bcast\0")?(start, length, byte, 0, world) == 0
                && symbol::<Finalize>("MPI_Finalize\0")?() == 0
        };
        ensure!(succeeded, "MPI could not carry rank 0's address");
        Ok(())
    }
}
