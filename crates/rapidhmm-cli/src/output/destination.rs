//! Standard output, or a file that is written whole or not at all.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use atomic_write_file::AtomicWriteFile;
use flate2::Compression;
use flate2::write::GzEncoder;
use same_file::Handle;

use super::rows::Rows;
use crate::read::{Head, is_standard_stream};

pub struct Destination {
    name: String,
    sink: Sink,
}

enum Sink {
    /// Standard output, a pipe or a device, where nothing can be taken back.
    Stream(Box<dyn Write + Send>),
    File(AtomicWriteFile),
    Packed(Box<GzEncoder<AtomicWriteFile>>),
}

impl Destination {
    pub fn standard_output() -> Self {
        Self { name: "standard output".into(), sink: Sink::Stream(Box::new(io::stdout())) }
    }

    /// Open this before the work starts, so that a bad path is found at once.
    pub fn open(path: Option<&Path>, inputs: &[&Path]) -> Result<Self> {
        let Some(path) = path.filter(|path| !is_standard_stream(path)) else {
            return Ok(Self::standard_output());
        };
        let name = path.display().to_string();
        let sink = Sink::open(path, inputs).with_context(|| format!("cannot write {name}"))?;
        Ok(Self { name, sink })
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> Result<()> {
        let bytes = bytes.as_ref();
        match &mut self.sink {
            Sink::Stream(stream) => stream.write_all(bytes).and_then(|()| stream.flush()),
            Sink::File(file) => file.write_all(bytes),
            Sink::Packed(file) => file.write_all(bytes),
        }
        .with_context(|| format!("cannot write {}", self.name))
    }

    /// Begins a table that will open in the spreadsheet that saved this one. A byte-order mark would trip the
    /// programs that read a pipe, so only a file gets one.
    pub fn begin_like(&mut self, head: &Head) -> Result<Rows> {
        if head.needs_mark && !matches!(self.sink, Sink::Stream(_)) {
            self.write("\u{feff}")?;
        }
        Ok(Rows::like(head))
    }

    /// Writes a table in the manner of `input`, with a row for each item. `fill` gives the row its cells.
    pub fn write_rows<T>(
        &mut self,
        input: &Head,
        header: impl IntoIterator<Item = String>,
        items: impl IntoIterator<Item = T>,
        mut fill: impl FnMut(&mut Rows, T),
    ) -> Result<()> {
        let mut rows = self.begin_like(input)?.with_header(&[], header);
        for item in items {
            fill(&mut rows, item);
            self.end_row(&mut rows)?;
        }
        self.write(rows)
    }

    /// Ends a row, and writes the rows out once enough have gathered.
    #[inline]
    pub fn end_row(&mut self, rows: &mut Rows) -> Result<()> {
        rows.end_row();
        if rows.as_ref().len() >= 1 << 18 {
            self.write(&rows)?;
            rows.clear();
        }
        Ok(())
    }

    /// Puts the file in its place. Without this call, what was there stays as it was.
    pub fn commit(self) -> Result<()> {
        match self.sink {
            Sink::Stream(_) => Ok(()),
            Sink::File(file) => file.commit(),
            Sink::Packed(file) => file.finish().and_then(AtomicWriteFile::commit),
        }
        .with_context(|| format!("cannot write {}", self.name))
    }
}

impl Sink {
    fn open(path: &Path, inputs: &[&Path]) -> Result<Self> {
        if path.exists() && !path.is_file() {
            return Ok(Self::Stream(Box::new(File::options().write(true).open(path)?)));
        }
        if let Ok(output) = Handle::from_path(path) {
            let handle = |input: &&Path| match is_standard_stream(input) {
                true => Handle::stdin().ok(),
                // Opening a named pipe would wait for its writer.
                false => input.is_file().then(|| Handle::from_path(input).ok())?,
            };
            if inputs.iter().filter_map(handle).any(|input| input == output) {
                bail!("it is an input of this command; give -o another name");
            }
        }
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if ["parquet", "npy", "xlsx", "xls"].iter().any(|binary| extension == *binary) {
            bail!("results are written as text; end the name in .csv");
        }
        // Following a link first replaces the file that it points to, and not the link.
        let file = AtomicWriteFile::open(path.canonicalize().unwrap_or_else(|_| path.into()))?;
        Ok(if extension == "gz" {
            Self::Packed(Box::new(GzEncoder::new(file, Compression::fast())))
        } else {
            Self::File(file)
        })
    }
}
