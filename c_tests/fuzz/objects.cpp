// Runs the fuzzers in objects/. They are one program, so that the compiler and ONNX Runtime each start only once.
#include "objects/handles.h"
#include "objects/iterators.h"
#include "objects/predictors.h"
#include "objects/profiler.h"
#include "objects/programs.h"
#include "objects/symbols.h"
#include "objects/tables.h"

TEST(tables_agree_with_the_model) { play_episodes(tables::play, tables::kSteps, 10); }
TEST(symbols_agree_with_the_model) { play_episodes(symbols::play, symbols::kSteps, 10); }
TEST(iterators_agree_with_the_model) { play_episodes(iterators::play, iterators::kSteps, 5); }
TEST(the_profiler_agrees_with_the_model) { play_episodes(profiler::play, profiler::kSteps, 5); }
TEST(executors_and_cached_operators_agree_with_the_model) { play_episodes(programs::play, programs::kSteps, 3); }
TEST(models_predictors_and_lists_agree_with_the_model) { play_episodes(predictors::play, predictors::kSteps, 3); }
TEST(a_wrong_handle_of_any_kind_is_refused) { play_episodes(handles::play, handles::kSteps, 3); }
