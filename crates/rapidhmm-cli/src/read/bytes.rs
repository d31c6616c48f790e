//! A file or standard input, as bytes that can be read more than once.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, bail};
use flate2::CrcReader;
use flate2::bufread::MultiGzDecoder;
use rapidhmm_table::store::{no_room, temporary_file};

pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// The bytes of a pipe, as they arrive. `None` if the path names an ordinary file.
pub fn open_pipe(path: &Path) -> Result<Option<Box<dyn Read + Send>>> {
    if is_standard_stream(path) {
        return Ok(Some(Box::new(io::stdin())));
    }
    let metadata = path.metadata()?;
    if metadata.is_dir() {
        bail!("this is a folder; name a file in it");
    }
    Ok(if metadata.is_file() { None } else { Some(Box::new(File::open(path)?)) })
}

/// Opens a file, or copies a pipe into one.
pub fn open_file(path: &Path) -> Result<File> {
    let Some(mut pipe) = open_pipe(path)? else { return Ok(File::open(path)?) };
    let mut file = temporary_file()?;
    io::copy(&mut pipe, &mut file).with_context(no_room)?;
    Ok(file)
}

/// Reads the file from its start. Readers of one file share a position, so use one at a time.
pub fn reread(file: &File) -> Result<Box<dyn BufRead + Send>> {
    let mut file = file.try_clone()?;
    file.rewind()?;
    unpacked(Box::new(file))
}

/// The file's length, and a checksum of its start.
pub fn fingerprint(mut file: &File) -> Result<String> {
    file.rewind()?;
    let mut start = CrcReader::new(file.take(1 << 20));
    io::copy(&mut start, &mut io::sink())?;
    let sum = start.crc().sum();
    Ok(format!("{}-{sum:08x}", file.metadata()?.len()))
}

pub fn unpacked(reader: Box<dyn Read + Send>) -> Result<Box<dyn BufRead + Send>> {
    let buffered = |reader| BufReader::with_capacity(1 << 16, reader);
    let mut reader = buffered(reader);
    if reader.fill_buf()?.starts_with(b"\x1f\x8b") {
        return Ok(Box::new(buffered(Box::new(MultiGzDecoder::new(reader)))));
    }
    Ok(Box::new(reader))
}
