//! Rows that arrive in batches.

use rapidhmm_table::{Column, Follower, FrontEnd, Purpose, Request, Table};

use crate::assert_refused;
use crate::encoding::counts_of;

#[test]
fn sequences_keep_their_numbers_and_their_times_from_batch_to_batch() {
    let model = counts_of(&["x"]);
    let mut request = Request::for_model(&model, Purpose::Decode);
    (request.told.groups, request.told.time) = (Some(vec!["id".into()]), vec!["t".into()]);
    let mut follower = Follower::new(&model, request);
    let mut follow = |ids: &[i32], times: &[i32], counts: &[i32]| {
        let columns =
            vec![Column::numbers("id", ids), Column::numbers("t", times), Column::numbers("x", counts)];
        let mut seen = Vec::new();
        follower.read(Table::new(columns, FrontEnd::Command)?)?.for_each_sequence(|number, data, rows| {
            seen.push((number, data.row(0).sum::<f64>(), rows.to_vec()));
            model.check_data(data)
        })?;
        Ok(seen)
    };
    assert_eq!(
        follow(&[7, 5, 7], &[1, 1, 2], &[3, 4, 5]).unwrap(),
        [(0, 3.0, vec![0, 2]), (1, 4.0, vec![1])]
    );
    assert_eq!(follow(&[5], &[2], &[6]).unwrap(), [(1, 6.0, vec![0])]);
    assert_refused(follow(&[7, 5, 7], &[3, 3, 4], &[1, -1, 1]), &["row 2", "-1 is not a count"]);
    assert_refused(follow(&[7], &[3], &[1]), &["\"t\"", "earlier", "--file-order"]);
}
