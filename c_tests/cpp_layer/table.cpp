// Tests the C++ layer's embedding table.
#include "../scratch.h"
#include "throws.h"

TEST(a_table_pools_updates_and_resumes) {
  Table table(1, {{"init_std", "0"}}), resumed(1);
  table.set_optimizer("sgd", {{"learning_rate", "-1"}});
  Array ids = Array::from_values<int64_t>({3}, {-4, 9, 9}), starts = Array::from_values<int64_t>({2}, {0, 1});
  Array weights = vector_of({1, 2, 3}), rows = Array::empty({3, 1}), bags = Array::empty({2, 1});

  Lookup plain = table.forward(ids, rows);
  Lookup pooled = table.forward(ids, bags, Bags::sum().starting_at(starts).weighted_by(weights));
  Array of_rows = Array::from_values<float>({3, 1}, {1, 1, 1}), of_bags = Array::from_values<float>({2, 1}, {10, 100});
  table.update({{plain, of_rows}, {pooled, of_bags}});
  table.update(plain, of_rows);
  THROWS(Value, "gradient 0 has shape", table.update(plain, of_bags));

  table.save_checkpoint("table");
  resumed.load_checkpoint("table");
  CHECK(unlink("table") == 0);
  resumed.set_rows(starts, of_bags);
  resumed.lookup(ids, bags, Bags::mean().starting_at(starts));
  CHECK(holds(bags, {12, 504}) && resumed.info().steps == 2 && resumed.info().num_rows == 4);
}
