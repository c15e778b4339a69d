/* RecordIO through the C ABI. */
#define _DEFAULT_SOURCE
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "scratch.h"

#define MAGIC "\x0a\x23\xd7\xce"
#define RECORD(text) {text, sizeof(text) - 1}

static const struct {
  const char *bytes;
  size_t size;
} records[] = {
    RECORD("first"),          RECORD(""),        RECORD(MAGIC),  RECORD(MAGIC MAGIC "tail"),
    RECORD("head" MAGIC "x"), RECORD("x" MAGIC), RECORD("last"),
};

static size_t offsets[COUNT(records) + 1];
static const char *bytes;
static size_t size;

static RecordIOHandle write_and_open(void) {
  RecordIOHandle writer, reader;
  OK(MXRecordIOWriterCreate("file", &writer));
  for (int i = 0; i < COUNT(records); i++) {
    OK(MXRecordIOWriterWriteRecord(writer, records[i].bytes, records[i].size));
    OK(MXRecordIOWriterTell(writer, &offsets[i + 1]));
  }
  OK(MXRecordIOWriterFree(writer));
  OK(MXRecordIOReaderCreate("file", &reader));
  return reader;
}

static int is_record(int i) {
  return bytes && size == records[i].size && memcmp(bytes, records[i].bytes, size + 1) == 0;
}

static void finish(RecordIOHandle reader) {
  OK(MXRecordIOReaderFree(reader));
  unlink("file");
}

TEST(records_come_back_in_order_even_with_the_magic_number_inside) {
  RecordIOHandle reader = write_and_open();
  for (int i = 0; i < COUNT(records); i++) {
    size_t position;
    OK(MXRecordIOReaderReadRecord(reader, &bytes, &size));
    OK(MXRecordIOReaderTell(reader, &position));
    CHECK(is_record(i) && position == offsets[i + 1]);
  }
  OK(MXRecordIOReaderReadRecord(reader, &bytes, &size));
  CHECK(bytes == NULL && size == 0);
  finish(reader);
}

TEST(reading_at_an_offset_leaves_the_position_alone) {
  RecordIOHandle reader = write_and_open();
  OK(MXRecordIOReaderSeek(reader, offsets[4]));
  for (int i = COUNT(records) - 1; i >= 0; i--) {
    size_t next;
    OK(MXRecordIOReaderReadRecordAt(reader, offsets[i], &bytes, &size, &next));
    CHECK(is_record(i) && next == offsets[i + 1]);
  }
  OK(MXRecordIOReaderReadRecord(reader, &bytes, &size));
  CHECK(is_record(4));
  finish(reader);
}

TEST(an_offset_that_starts_no_record_is_an_error) {
  RecordIOHandle reader = write_and_open();
  size_t next;
  FAILS(MXRecordIOReaderReadRecordAt(reader, 4, &bytes, &size, &next), "file: at offset 4: expected a record's");
  FAILS(MXRecordIOReaderReadRecordAt(reader, offsets[2] + 8, &bytes, &size, &next), "the start of a record");
  FAILS(MXRecordIOReaderReadRecordAt(reader, 1000, &bytes, &size, &next), "the end is at offset");
  FAILS(MXRecordIOReaderReadRecordAt(reader, SIZE_MAX, &bytes, &size, &next), "the end is at offset");
  finish(reader);
}

TEST(a_record_that_is_cut_anywhere_under_a_reader_is_an_error) {
  RecordIOHandle reader = write_and_open();
  OK(MXRecordIOReaderSeek(reader, offsets[3]));
  for (size_t end = offsets[4] - 1; end > offsets[3]; end--) {
    CHECK(truncate("file", end) == 0);
    FAILS(MXRecordIOReaderReadRecord(reader, &bytes, &size), "file: at offset");
    CHECK_EQ(MXGetLastErrorKind(), MXErrorKind_Format);
  }
  finish(reader);
}

TEST(a_failed_write_leaves_no_part_of_its_record) {
  static char large[5000];
  RecordIOHandle writer, reader;
  struct rlimit before;
  OK(MXRecordIOWriterCreate("file", &writer));
  OK(MXRecordIOReaderCreate("file", &reader));
  getrlimit(RLIMIT_FSIZE, &before);
  signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, before.rlim_max});
  int status = MXRecordIOWriterWriteRecord(writer, large, sizeof large);
  setrlimit(RLIMIT_FSIZE, &before);
  FAILS(status, "file: cannot write: File too large");
  OK(MXRecordIOWriterWriteRecord(writer, records[0].bytes, records[0].size));
  OK(MXRecordIOReaderReadRecord(reader, &bytes, &size));
  CHECK(is_record(0));
  OK(MXRecordIOReaderReadRecord(reader, &bytes, &size));
  CHECK(bytes == NULL);
  OK(MXRecordIOWriterFree(writer));
  finish(reader);
}

static void *seek_and_read_the_last(void *reader) {
  const char *own;
  size_t own_size;
  OK(MXRecordIOReaderSeek(reader, offsets[COUNT(records) - 1]));
  OK(MXRecordIOReaderReadRecord(reader, &own, &own_size));
  CHECK(!strcmp(own, "last"));
  return NULL;
}

TEST(another_thread_changes_neither_the_position_nor_the_record_of_this_one) {
  RecordIOHandle reader = write_and_open();
  pthread_t other;
  OK(MXRecordIOReaderSeek(reader, offsets[3]));
  OK(MXRecordIOReaderReadRecord(reader, &bytes, &size));
  CHECK(pthread_create(&other, NULL, seek_and_read_the_last, reader) == 0 && pthread_join(other, NULL) == 0);
  CHECK(is_record(3));
  OK(MXRecordIOReaderReadNextRecord(reader, &bytes, &size));
  finish(reader);
  CHECK(is_record(4));
}

TEST(a_reader_keeps_its_records_when_a_writer_starts_the_file_anew) {
  RecordIOHandle reader = write_and_open(), writer;
  size_t position;
  OK(MXRecordIOWriterCreate("file", &writer));
  OK(MXRecordIOWriterAppendRecord(writer, "other", 5, &position));
  CHECK_EQ(position, 0);
  FAILS(MXRecordIOWriterAppendRecord(writer, "other", 5, NULL), "pos is NULL");
  OK(MXRecordIOWriterAppendRecord(writer, "other", 5, &position));
  CHECK_EQ(position, 16);
  OK(MXRecordIOWriterFree(writer));
  OK(MXRecordIOReaderReadRecord(reader, &bytes, &size));
  CHECK(is_record(0));
  finish(reader);
}

static RecordIOHandle pipe_reader, pipe_writer;

static void open_pipe(void) {
  int ends[2];
  char path[32];
  CHECK(pipe(ends) == 0);
  for (int end = 0; end < 2; end++) {
    snprintf(path, sizeof path, "/dev/fd/%d", ends[end]);
    OK(end ? MXRecordIOWriterCreate(path, &pipe_writer) : MXRecordIOReaderCreate(path, &pipe_reader));
    close(ends[end]);
  }
}

TEST(a_pipe_is_read_in_order_and_only_so) {
  size_t next;
  open_pipe();
  for (int i = 0; i < COUNT(records); i++) {
    OK(MXRecordIOWriterWriteRecord(pipe_writer, records[i].bytes, records[i].size));
    OK(MXRecordIOReaderReadRecord(pipe_reader, &bytes, &size));
    CHECK(is_record(i));
  }
  FAILS(MXRecordIOReaderSeek(pipe_reader, 0), "only in order");
  FAILS(MXRecordIOReaderReadRecordAt(pipe_reader, 0, &bytes, &size, &next), "only in order");
  OK(MXRecordIOWriterFree(pipe_writer));
  OK(MXRecordIOReaderReadRecord(pipe_reader, &bytes, &size));
  CHECK(bytes == NULL);
  OK(MXRecordIOReaderFree(pipe_reader));
}

static int use_the_reader_and_interrupt(void) {
  FAILS(MXRecordIOReaderReadRecord(pipe_reader, &bytes, &size), "in use by a call");
  FAILS(MXRecordIOReaderReadNextRecord(pipe_reader, &bytes, &size), "in use by a call");
  OK(MXRecordIOReaderFree(pipe_reader));
  return 1;
}

TEST(an_interrupt_check_may_use_and_free_the_reader_that_waits) {
  open_pipe();
  OK(MXSetInterruptCheck(use_the_reader_and_interrupt, NULL));
  FAILS(MXRecordIOReaderReadRecord(pipe_reader, &bytes, &size), "interrupted");
  CHECK_EQ(MXGetLastErrorKind(), MXErrorKind_Interrupted);
  OK(MXSetInterruptCheck(NULL, NULL));
  OK(MXRecordIOWriterFree(pipe_writer));
}

TEST(a_forked_child_can_only_free_a_writer_or_a_pipes_reader) {
  int status;
  open_pipe();
  pid_t child = fork();
  if (child == 0) {
    FAILS(MXRecordIOWriterWriteRecord(pipe_writer, "x", 1), "forked");
    FAILS(MXRecordIOReaderReadRecord(pipe_reader, &bytes, &size), "forked");
  }
  OK(MXRecordIOWriterFree(pipe_writer));
  OK(MXRecordIOReaderFree(pipe_reader));
  if (child == 0) _exit(0);
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

TEST(readers_and_writers_are_told_apart) {
  RecordIOHandle reader = write_and_open(), writer;
  FAILS(MXRecordIOWriterWriteRecord(reader, "x", 1), "a RecordIO reader, but a RecordIO writer is needed");
  FAILS(MXRecordIOReaderReadRecord(reader, NULL, &size), "buf is NULL");
  OK(MXRecordIOWriterCreate("file", &writer));
  FAILS(MXRecordIOReaderFree(writer), "wrong kind");
  FAILS(MXRecordIOWriterWriteRecord(writer, NULL, 1), "buf is NULL");
  FAILS(MXRecordIOWriterWriteRecord(writer, "x", 1 << 29), "under 512 MiB");
  OK(MXRecordIOWriterFree(writer));
  FAILS(MXRecordIOWriterFree(writer), "already freed");
  finish(reader);
  FAILS(MXRecordIOReaderCreate("file", &reader), "No such file");
}
