//! Every structure of transitions against the textbook on its full matrices, under every plan.

use proptest::prelude::{ProptestConfig, any, prop_assert, proptest};
use proptest::test_runner::RngSeed;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rapidhmm::inference::{EmissionOf, ForcedPlan, Recursions, Scale, Stack, Structure, WeightedMoves};
use rapidhmm::textbook::{Method, Trellis};
use rapidhmm::{Data, Error, Moves, Rng, Runtime};

use crate::engine::{Evidence, close, hostile_simplex, in_every_way, log_likelihoods, normalized};

/// What is added to every logarithm of a weight, so that the weights themselves would overflow.
const LOG_OFFSET: f64 = 800.0;

#[derive(Debug)]
enum Form {
    /// The moves and weights of each factor. One factor alone is a constant matrix.
    Factors(Vec<(Moves, Vec<f64>)>),
    /// Matrices, and the one for each row.
    Indexed(Vec<f64>, Vec<i64>),
    /// A matrix for each row, or for each row but the first of a sequence.
    ByRow(Vec<f64>),
    StayOrJump(Vec<f64>, Vec<f64>),
}

struct Case {
    states: usize,
    form: Form,
    scale: Scale,
    start: Vec<f64>,
    end: Option<Vec<f64>>,
    weights: Option<Vec<f64>>,
    emission_of: Option<Vec<u8>>,
    data: Data<'static>,
}

fn simplex(rng: &mut Rng, len: usize, is_hostile: bool) -> Vec<f64> {
    if is_hostile && rng.random() {
        return hostile_simplex(rng, len);
    }
    normalized((0..len).map(|_| rng.random_range(0.05..1.0)).collect())
}

/// A dense matrix, or a band with a few moves elsewhere.
fn factor(rng: &mut Rng, k: usize, is_hostile: bool) -> (Moves, Vec<f64>) {
    let (below, above, strays) =
        (rng.random_range(0..3), rng.random_range(1..5), *[0.0, 0.01].choose(rng).unwrap());
    let mask: Vec<_> = (0..k * k)
        .map(|n| (n / k..=n / k + below + above).contains(&(n % k + below)) || rng.random_bool(strays))
        .collect();
    let moves = if rng.random() { Moves::all(k) } else { Moves::from_mask(&mask) }.unwrap();
    let weights = (0..k).flat_map(|origin| simplex(rng, moves.out_of(origin).len(), is_hostile)).collect();
    (moves, weights)
}

impl Case {
    fn random(seed: u64) -> Self {
        use Evidence::*;
        let rng = &mut Rng::seed_from_u64(seed);
        let (kind, is_hostile) = (rng.random_range(0..5), rng.random_bool(0.4));
        let sizes: &[&[usize]] = match kind {
            0 => &[&[3], &[20], &[49], &[70]],
            1 => &[&[2, 3], &[1, 4], &[3, 2, 2], &[2, 19], &[17, 2], &[2, 2, 3, 2]],
            _ => &[&[1], &[2], &[3], &[6], &[16], &[21], &[33]],
        };
        let sizes = *sizes.choose(rng).unwrap();
        let k: usize = sizes.iter().product();
        let (count, budget) = (*[1, 1, 2, 5, 19].choose(rng).unwrap(), (60_000 / (k * k)).clamp(70, 700));
        let lengths: Vec<_> = (0..count).map(|_| rng.random_range(1..=budget / count)).collect();
        let rows: usize = lengths.iter().sum();
        let matrices =
            |rng: &mut Rng, count| (0..count * k).flat_map(|_| simplex(rng, k, is_hostile)).collect();
        let form = match kind {
            0 | 1 => Form::Factors(sizes.iter().map(|&size| factor(rng, size, is_hostile)).collect()),
            2 => Form::Indexed(matrices(rng, 5), (0..rows).map(|_| rng.random_range(0..4)).collect()),
            3 => {
                let skipped = if rng.random() { count } else { 0 };
                Form::ByRow(matrices(rng, rows - skipped))
            }
            _ => {
                let jumps: &[f64] =
                    if is_hostile { &[0.0, 1e-200, 1e-20, 0.3, 1.0] } else { &[1e-6, 0.01, 0.3, 0.9] };
                let jump =
                    (0..if rng.random() { rows } else { 1 }).map(|_| *jumps.choose(rng).unwrap()).collect();
                Form::StayOrJump(
                    jump,
                    if rng.random() { vec![1.0 / k as f64; k] } else { simplex(rng, k, is_hostile) },
                )
            }
        };
        let width = *[None, None, Some(2), Some(4), Some(7)].choose(rng).unwrap();
        let indices = if rng.random() { rows * k } else { k };
        let evidence = *[Mild, Mild, Faint, Fading, Forbidding].choose(rng).unwrap();
        let logs = log_likelihoods(rng, evidence, width.unwrap_or(k), rows);
        let block = rapidhmm::Block::matrix(logs, width.unwrap_or(k)).unwrap();
        Self {
            states: k,
            form,
            scale: *[Scale::Probability, Scale::Log].choose(rng).unwrap(),
            start: simplex(rng, k, is_hostile),
            end: rng.random_bool(0.5).then(|| simplex(rng, k, true)),
            weights: rng
                .random_bool(0.4)
                .then(|| (0..count).map(|_| *[0.0, 1.0, 2.5, -1.5].choose(rng).unwrap()).collect()),
            emission_of: width.map(|width| (0..indices).map(|_| rng.random_range(0..width) as u8).collect()),
            data: Data::new([block]).unwrap().with_lengths(&lengths).unwrap(),
        }
    }

    /// The matrix of a stack that leads into a row.
    fn number(&self, row: usize) -> usize {
        match &self.form {
            Form::Indexed(_, index) => index[row] as usize,
            Form::ByRow(all) if all.len() == self.data.rows() * self.states.pow(2) => row,
            _ => row - 1 - self.data.sequences().containing(row),
        }
    }

    /// For each factor, the number of the move that it makes when the whole chain goes from `i` to `j`.
    fn moves_of(&self, factors: &[(Moves, Vec<f64>)], i: usize, j: usize) -> Option<Vec<usize>> {
        let mut stride = self.states;
        let number = |(moves, _): &(Moves, _)| {
            stride /= moves.states();
            moves.number(i / stride % moves.states(), j / stride % moves.states())
        };
        factors.iter().map(number).collect()
    }

    /// The logarithm of the weight of a move into a row.
    fn log_weight(&self, row: usize, i: usize, j: usize) -> f64 {
        match &self.form {
            Form::Factors(factors) => self.moves_of(factors, i, j).map_or(f64::NEG_INFINITY, |numbers| {
                factors.iter().zip(numbers).map(|((_, weights), number)| weights[number].ln()).sum()
            }),
            Form::Indexed(all, _) | Form::ByRow(all) => {
                all[(self.number(row) * self.states + i) * self.states + j].ln()
            }
            Form::StayOrJump(jump, target) => {
                let jump = jump[row % jump.len()];
                if i == j { (1.0 - jump + jump * target[j]).ln() } else { jump.ln() + target[j].ln() }
            }
        }
    }

    /// Adds the posterior probability of a move into a row to the counts.
    fn count(&self, row: usize, i: usize, j: usize, share: f64, counts: &mut [f64]) {
        match &self.form {
            Form::Factors(factors) => {
                let mut first = 0;
                for ((moves, _), number) in
                    factors.iter().zip(self.moves_of(factors, i, j).unwrap_or_default())
                {
                    counts[first + number] += share;
                    first += moves.count();
                }
                if factors.len() > 1 {
                    counts[counts.len() - self.states + j] += share;
                }
            }
            Form::Indexed(..) | Form::ByRow(_) => {
                counts[(self.number(row) * self.states + i) * self.states + j] += share
            }
            Form::StayOrJump(jump, _) => {
                let stay = 1.0 - jump[row % jump.len()];
                let stays =
                    if i == j && stay > 0.0 { share * stay / self.log_weight(row, i, j).exp() } else { 0.0 };
                counts[j] += stays;
                counts[self.states + j] += share - stays;
            }
        }
    }

    /// ln bₜ(j), with the end weight if it is wanted and the row is a last one.
    fn log_likelihood(&self, row: usize, state: usize, ends: bool) -> f64 {
        let column = self
            .emission_of
            .as_ref()
            .map_or(state, |all| all[(row * self.states + state) % all.len()].into());
        let sequences = self.data.sequences();
        let is_last = ends && sequences.rows(sequences.containing(row)).end == row + 1;
        self.data.row(row).nth(column).unwrap()
            + self.end.as_ref().filter(|_| is_last).map_or(0.0, |end| end[state].ln())
    }

    /// Each sequence as the textbook takes it; `None` if the product of two weights is too small for that.
    fn trellises(&self, ends: bool) -> Option<Vec<Trellis>> {
        let k = self.states;
        let trellis = |rows: std::ops::Range<usize>| {
            let entries = (rows.start + 1..rows.end)
                .flat_map(|row| (0..k * k).map(move |n| self.log_weight(row, n / k, n % k)));
            let matrices = entries.map(|log| (log > -700.0 || log == f64::NEG_INFINITY).then(|| log.exp()));
            let logs: Vec<_> =
                rows.flat_map(|row| (0..k).map(move |j| self.log_likelihood(row, j, ends))).collect();
            Some(Trellis::weighted(&self.start, &matrices.collect::<Option<Vec<_>>>()?, &logs).unwrap())
        };
        self.data.sequences().iter().map(trellis).collect()
    }

    /// Hands `check` the recursions, and the logarithm that the scale adds to each move.
    fn with_recursions<T>(&self, check: impl FnOnce(&Recursions, f64) -> T) -> T {
        let (k, scale, sequences) = (self.states, self.scale, self.data.sequences());
        let offset = if scale == Scale::Log { LOG_OFFSET } else { 0.0 };
        let scaled = |values: &[f64], offset: f64| -> Vec<f64> {
            values
                .iter()
                .map(|&value| if scale == Scale::Log { value.ln() + offset } else { value })
                .collect()
        };
        let (values, stack);
        let (structure, offset) = match &self.form {
            Form::Factors(factors) => {
                values = factors.iter().map(|(_, weights)| scaled(weights, offset)).collect::<Vec<_>>();
                let parts = factors
                    .iter()
                    .zip(&values)
                    .map(|((moves, _), values)| WeightedMoves::new("", moves, values, scale));
                match &parts.collect::<Result<Vec<_>, _>>().unwrap()[..] {
                    [alone] => (Structure::Constant(*alone), offset),
                    parts => (Structure::Kronecker(parts.to_vec()), offset * parts.len() as f64),
                }
            }
            Form::Indexed(all, index) => {
                values = vec![scaled(all, offset)];
                stack = Stack::by_index(&values[0], k, scale, sequences, index).unwrap();
                (Structure::Stack(&stack), offset)
            }
            Form::ByRow(all) => {
                let mut all = scaled(all, offset);
                if all.len() == self.data.rows() * k * k {
                    sequences.starts().iter().for_each(|row| all[row * k * k..][..k * k].fill(f64::NAN));
                }
                values = vec![all];
                stack = Stack::by_row(&values[0], k, scale, sequences).unwrap();
                (Structure::Stack(&stack), offset)
            }
            Form::StayOrJump(jump, target) => (Structure::StayOrJump { jump, target }, 0.0),
        };
        let (start, end) = (scaled(&self.start, 0.0), self.end.as_ref().map(|end| scaled(end, 0.0)));
        let mut recursions = Recursions::new(&start, scale, structure, &self.data).unwrap();
        if let Some(end) = &end {
            recursions = recursions.with_end(end).unwrap();
        }
        if let Some(weights) = &self.weights {
            recursions = recursions.with_weights(weights).unwrap();
        }
        if let Some(columns) = &self.emission_of {
            recursions = recursions
                .with_emission_of(EmissionOf::from_bytes(columns, k, self.data.width()).unwrap())
                .unwrap();
        }
        check(&recursions, offset)
    }

    /// Compares every result with the textbook's.
    fn verify(&self, recursions: &Recursions, offset: f64) -> Result<(), String> {
        let (Some(trellises), Some(unended)) = (self.trellises(true), self.trellises(false)) else {
            return Ok(());
        };
        let (k, rows, sequences) = (self.states, self.data.rows(), self.data.sequences());
        let weight = |sequence: usize| self.weights.as_ref().map_or(1.0, |weights| weights[sequence]);
        let offsets = || sequences.iter().map(|rows| offset * (rows.len() - 1) as f64);
        let total = |scores: &[f64]| -> f64 {
            (0..scores.len()).filter(|&n| weight(n) != 0.0).map(|n| weight(n) * scores[n]).sum()
        };
        let scores: Vec<_> = trellises
            .iter()
            .zip(offsets())
            .map(|(t, offset)| t.forward(Method::Log).unwrap().log_likelihood + offset)
            .collect();
        in_every_way(&|| close("scores", &recursions.log_likelihoods().unwrap(), &scores, 1e-11, 1e-10))?;

        let (mut smoothed, mut counts) =
            (vec![0.0; rows * k], vec![0.0; recursions.transitions().count_len()]);
        let mut ends = vec![0.0; k];
        for (sequence, (trellis, rows)) in trellises.iter().zip(sequences.iter()).enumerate() {
            match trellis.expectations() {
                Ok(expected) => {
                    smoothed[rows.start * k..rows.end * k].copy_from_slice(&expected.gamma.concat());
                    (0..k).for_each(|j| ends[j] += weight(sequence) * expected.gamma[rows.len() - 1][j]);
                    for (row, xi) in (rows.start + 1..).zip(&expected.xi) {
                        (0..k * k).for_each(|n| {
                            self.count(row, n / k, n % k, weight(sequence) * xi[n / k][n % k], &mut counts)
                        });
                    }
                }
                Err(Error::Impossible { row: position, .. }) if weight(sequence) != 0.0 => {
                    return in_every_way(
                        &|| match recursions.forward_backward(&mut smoothed.clone(), None) {
                            Err(Error::Impossible { sequence: found, row })
                                if (found, row) == (sequence, rows.start + position) =>
                            {
                                Ok(())
                            }
                            other => Err(format!(
                                "sequence {sequence} fails at {position}, but the engine gave {other:?}"
                            )),
                        },
                    );
                }
                Err(_) => {}
            }
        }
        in_every_way(&|| {
            let (mut found, mut found_counts) = (vec![f64::NAN; rows * k], vec![f64::NAN; counts.len()]);
            let posterior = recursions.forward_backward(&mut found, Some(&mut found_counts)).unwrap();
            let totals = [posterior.log_likelihood, recursions.log_likelihood().unwrap()];
            close("total", &totals, &[total(&scores); 2], 1e-11, 1e-8)?;
            close("posteriors", &found, &smoothed, 0.0, 1e-9)?;
            close("end counts", &posterior.end_counts, &ends, 1e-9, 1e-9)?;
            close("counts", &found_counts, &counts, 1e-9, 1e-9)
        })?;
        if scores.contains(&f64::NEG_INFINITY) {
            return Ok(());
        }

        let filtered: Vec<_> =
            unended.iter().flat_map(|trellis| trellis.filtered().unwrap().concat()).collect();
        let best: Vec<_> =
            trellises.iter().zip(offsets()).map(|(t, offset)| t.viterbi().unwrap().0 + offset).collect();
        in_every_way(&|| {
            let (mut found, mut path) = (vec![f64::NAN; rows * k], vec![0_u32; rows]);
            recursions.filter_into(&mut found).unwrap();
            close("filter", &found, &filtered, 0.0, 1e-9)?;
            close(
                "best score",
                &[recursions.viterbi_into(&mut path).unwrap()],
                &[total(&best)],
                1e-11,
                1e-8,
            )?;
            let term = |row: usize, first: usize| {
                let (origin, state) = (path[row.max(1) - 1] as usize, path[row] as usize);
                let arrival = if row == first {
                    self.start[state].ln()
                } else {
                    self.log_weight(row, origin, state) + offset
                };
                arrival + self.log_likelihood(row, state, true)
            };
            let merits: Vec<f64> =
                sequences.iter().map(|rows| rows.clone().map(|row| term(row, rows.start)).sum()).collect();
            close("best paths", &merits, &best, 1e-11, 1e-10)
        })
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::default()
    })]

    #[test]
    fn every_structure_agrees_with_the_textbook(seed in any::<u64>()) {
        let case = Case::random(seed);
        let outcome = case.with_recursions(|recursions, offset| case.verify(recursions, offset));
        let form: String = format!("{:?}", case.form).chars().take(12).collect();
        prop_assert!(outcome.is_ok(), "{outcome:?}, {form}, {:?}, {} states", case.scale, case.states);
    }
}

#[test]
fn a_product_of_many_tiny_factors_is_not_rounded_to_impossible() {
    let (moves, tiny) = (Moves::all(2).unwrap(), [1.0, 1e-90, 1e-90, 1.0]);
    let factors = vec![WeightedMoves::new("", &moves, &tiny, Scale::Weight).unwrap(); 5];
    let only = |state: usize| (0..32).map(move |other| f64::from(other == state));
    let (start, logs): (Vec<_>, Vec<_>) = (only(0).collect(), only(0).chain(only(31)).map(f64::ln).collect());
    let data = Data::matrix(&logs, 32).unwrap();
    let recursions = Recursions::new(&start, Scale::Weight, Structure::Kronecker(factors), &data).unwrap();
    let expected = [5.0 * 1e-90_f64.ln()];
    assert_eq!(
        in_every_way(&|| close("score", &[recursions.log_likelihood().unwrap()], &expected, 1e-12, 0.0)),
        Ok(())
    );
}

#[test]
fn a_stack_too_large_to_convert_at_once_gives_the_same_answers() {
    let (k, rows, rng) = (70, 450, &mut Rng::seed_from_u64(0));
    let matrices: Vec<_> = (0..3 * k).flat_map(|_| simplex(rng, k, true)).collect();
    let (index, by_row) =
        ((0..rows as i64).map(|row| row % 3).collect::<Vec<_>>(), matrices.repeat(rows / 3));
    let (start, logs) = (simplex(rng, k, false), log_likelihoods(rng, Evidence::Mild, k, rows));
    let data = Data::matrix(&logs, k).unwrap();
    let answers = |stack: rapidhmm::Result<Stack>| {
        let (stack, mut posteriors, mut path) = (stack.unwrap(), vec![0.0; rows * k], vec![0_u32; rows]);
        let recursions = Recursions::new(&start, Scale::Weight, Structure::Stack(&stack), &data).unwrap();
        let score = recursions.forward_backward(&mut posteriors, None).unwrap().log_likelihood;
        posteriors.extend([score, recursions.viterbi_into(&mut path).unwrap()]);
        posteriors.into_iter().chain(path.into_iter().map(f64::from)).collect::<Vec<_>>()
    };
    let expected = answers(Stack::by_index(&matrices, k, Scale::Weight, data.sequences(), &index));
    let found = answers(Stack::by_row(&by_row, k, Scale::Weight, data.sequences()));
    assert_eq!(close("answers", &found, &expected, 1e-12, 1e-12), Ok(()));
}

#[test]
fn best_paths_through_a_long_sparse_chain_need_no_lattice_to_be_exact() {
    let (k, rows, rng) = (700, 260, &mut Rng::seed_from_u64(0));
    let mask: Vec<_> =
        (0..k * k).map(|n| (n / k..n / k + 3).contains(&(n % k)) || n == 150 * k + 20).collect();
    let moves = Moves::from_mask(&mask).unwrap();
    let weights: Vec<_> = (0..k).flat_map(|origin| simplex(rng, moves.out_of(origin).len(), false)).collect();
    let (start, columns): (Vec<_>, Vec<u8>) =
        (0..k).map(|state| (f64::from(state < 2), rng.random_range(0..9))).unzip();
    for evidence in [Evidence::Mild, Evidence::Fading, Evidence::Outliers, Evidence::Forbidding] {
        let narrow = log_likelihoods(rng, evidence, 9, rows);
        let wide: Vec<_> =
            narrow.chunks(9).flat_map(|row| columns.iter().map(|&column| row[usize::from(column)])).collect();
        let tables = [Data::matrix(&narrow, 9).unwrap(), Data::matrix(&wide, k).unwrap()];
        let decode = |data| {
            let transitions =
                Structure::Constant(WeightedMoves::new("", &moves, &weights, Scale::Weight).unwrap());
            let (mut recursions, mut path) =
                (Recursions::new(&start, Scale::Weight, transitions, data).unwrap(), vec![0_u32; rows]);
            if data.width() < k {
                recursions =
                    recursions.with_emission_of(EmissionOf::from_bytes(&columns, k, 9).unwrap()).unwrap();
            }
            recursions.viterbi_into(&mut path).unwrap();
            path
        };
        let whole = ForcedPlan { is_alone: true, is_chunked: false };
        let expected = Runtime::new().force_plan(whole).install(|| decode(&tables[1]));
        let agrees =
            || tables.iter().all(|data| decode(data) == expected).then_some(()).ok_or("another path".into());
        assert_eq!(in_every_way(&agrees), Ok(()), "{evidence:?}");
    }
}
