/* Threads share record writers and readers, on files and pipes, while one file of arrays is replaced under its loaders.
 * SOAK_ROUNDS makes it longer. */
#define _DEFAULT_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <sys/stat.h>

#include "arrays.h"
#include "scratch.h"

enum { THREADS = 4, EACH = 100, RECORDS = THREADS * EACH, MAX_WORDS = 300, MODE = 0640 };

static RecordIOHandle writer, reader;
static size_t offsets[RECORDS];
static atomic_int times_read[RECORDS];

/* A record repeats its key, and has the magic number in between, so that it is written in several pieces. */
static size_t make_record(uint32_t key, uint32_t *words) {
  const size_t count = 1 + key * 7 % MAX_WORDS;
  for (size_t i = 0; i < count; i++) words[i] = i % 100 == 99 ? 0xced7230a : key;
  return count * sizeof *words;
}

static uint32_t key_of(const char *record, size_t size) {
  uint32_t key, words[MAX_WORDS];
  memcpy(&key, record, sizeof key);
  CHECK(key < RECORDS && size == make_record(key, words) && memcmp(record, words, size) == 0);
  return key;
}

static void *append(void *number) {
  uint32_t words[MAX_WORDS];
  for (uint32_t key = (intptr_t)number; key < RECORDS; key += THREADS) {
    OK(MXRecordIOWriterAppendRecord(writer, (const char *)words, make_record(key, words), &offsets[key]));
  }
  return NULL;
}

static void *read_in_order(void *number) {
  (void)number;
  const char *record;
  size_t size;
  for (;;) {
    OK(MXRecordIOReaderReadRecord(reader, &record, &size));
    if (!record) return NULL;
    times_read[key_of(record, size)]++;
  }
}

static void *seek_and_read(void *number) {
  const char *record;
  size_t size;
  for (uint32_t key = (intptr_t)number; key < RECORDS; key += THREADS) {
    OK(MXRecordIOReaderSeek(reader, offsets[key]));
    sched_yield();
    OK(MXRecordIOReaderReadRecord(reader, &record, &size));
    CHECK_EQ(key_of(record, size), key);
  }
  return NULL;
}

static void *save_and_load(void *number) {
  NDArrayHandle array = counting(DIMS(3)), *loaded;
  const char **names;
  uint32_t count, named;
  OK(MXNDArraySaveAs("arrays", (intptr_t)number % (MXFileFormat_Safetensors + 1), 1, &array, NULL));
  OK(MXNDArrayLoad("arrays", &count, &loaded, &named, &names));
  CHECK(count == 1 && holds(loaded[0], DIMS(0, 1, 2)));
  OK(MXNDArrayFree(loaded[0]));
  OK(MXNDArrayFree(array));
  return NULL;
}

typedef struct {
  pthread_t threads[THREADS];
} Team;

static Team start(void *(*work)(void *)) {
  Team team;
  for (intptr_t i = 0; i < THREADS; i++) CHECK(pthread_create(&team.threads[i], NULL, work, (void *)i) == 0);
  return team;
}

static void join(Team team) {
  for (int i = 0; i < THREADS; i++) pthread_join(team.threads[i], NULL);
}

static void check_each_was_read_once(void) {
  for (int key = 0; key < RECORDS; key++) CHECK_EQ(atomic_exchange(&times_read[key], 0), 1);
}

static void share_a_file(void) {
  OK(MXRecordIOWriterCreate("records", &writer));
  join(start(append));
  OK(MXRecordIOWriterFree(writer));
  OK(MXRecordIOReaderCreate("records", &reader));
  /* The reader keeps its records, though the file is started anew. */
  OK(MXRecordIOWriterCreate("records", &writer));
  OK(MXRecordIOWriterWriteRecord(writer, "other", 5));
  OK(MXRecordIOWriterFree(writer));
  join(start(read_in_order));
  check_each_was_read_once();
  join(start(seek_and_read));
  OK(MXRecordIOReaderFree(reader));
}

static void share_a_pipe(void) {
  OK(MXRecordIOReaderCreate("pipe", &reader));
  OK(MXRecordIOWriterCreate("pipe", &writer));
  Team readers = start(read_in_order);
  join(start(append));
  OK(MXRecordIOWriterFree(writer));
  join(readers);
  check_each_was_read_once();
  OK(MXRecordIOReaderFree(reader));
}

static void one_round(void) {
  Team savers = start(save_and_load);
  share_a_file();
  share_a_pipe();
  join(savers);
}

TEST(shared_files_give_no_wrong_record_and_leave_memory_flat) {
  const char *files[] = {"records", "arrays"};
  CHECK(mkfifo("pipe", 0600) == 0);
  for (int round = 0; round < 10; round++) one_round();
  for (int i = 0; i < COUNT(files); i++) CHECK(chmod(files[i], MODE) == 0);
  const int64_t in_use = mallinfo2().uordblks, descriptors = entries_in("/proc/self/fd");
  for (int left = getenv("SOAK_ROUNDS") ? atoi(getenv("SOAK_ROUNDS")) : 50; left > 0; left--) one_round();
  /* The default run starts 1,200 threads, so a record's buffer lost for each would exceed this. */
  CHECK((int64_t)mallinfo2().uordblks - in_use < 400 * 1024);
  CHECK_EQ(entries_in("/proc/self/fd"), descriptors);
  for (int i = 0; i < COUNT(files); i++) {
    struct stat status;
    CHECK(stat(files[i], &status) == 0 && (status.st_mode & 0777) == MODE && unlink(files[i]) == 0);
  }
  unlink("pipe");
}
