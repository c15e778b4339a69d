/* Saving and loading arrays. tests/files compares the formats with their other readers and writers. */
#define _DEFAULT_SOURCE
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "arrays.h"
#include "scratch.h"

static const int named_formats[] = {MXFileFormat_Params, MXFileFormat_Npz, MXFileFormat_Safetensors};
static const char *keys[] = {"weight", "bias"};

static struct {
  uint32_t count, name_count;
  NDArrayHandle *arrays;
  const char **names;
} got;
#define RESULTS &got.count, &got.arrays, &got.name_count, &got.names

static void free_all(NDArrayHandle *arrays, int count) {
  for (int i = 0; i < count; i++) OK(MXNDArrayFree(arrays[i]));
}

static void save_counting(const char *path, int format, Dims shape) {
  NDArrayHandle array = counting(shape);
  OK(MXNDArraySaveAs(path, format, 1, &array, NULL));
  OK(MXNDArrayFree(array));
}

static void check_holds_counting(const char *path, Dims shape) {
  OK(MXNDArrayLoad(path, RESULTS));
  CHECK(got.count == 1 && has_shape(got.arrays[0], shape));
  free_all(got.arrays, got.count);
}

TEST(each_format_keeps_names_order_and_strided_values_in_a_file_and_in_a_buffer) {
  Producer producer;
  produce_strided(&producer, DIMS(3, 2), DIMS(1, 3), 0);
  NDArrayHandle arrays[] = {import(&producer), counting(DIMS(2))};
  for (int i = 0; i < 2 * COUNT(named_formats); i++) {
    char bytes[1024];
    OK(MXNDArraySaveAs("file", named_formats[i / 2], 2, arrays, keys));
    size_t size = read_file("file", bytes, sizeof bytes);
    OK(i % 2 ? MXNDArrayLoad("file://file", RESULTS) : MXNDArrayLoadFromBuffer(bytes, size, RESULTS));
    CHECK(got.count == 2 && got.name_count == 2);
    CHECK(!strcmp(got.names[0], "weight") && !strcmp(got.names[1], "bias"));
    CHECK(has_shape(got.arrays[0], DIMS(3, 2)) && holds(got.arrays[0], DIMS(0, 3, 1, 4, 2, 5)));
    CHECK(holds(got.arrays[1], DIMS(0, 1)));
    free_all(got.arrays, 2);
  }
  free_all(arrays, 2);
  unlink("file");
}

TEST(save_writes_npy_only_for_one_unnamed_array) {
  NDArrayHandle arrays[] = {counting(DIMS(2)), counting(DIMS(3))};
  OK(MXNDArraySave("file", 1, arrays, NULL));
  OK(MXNDArrayLoad("file", RESULTS));
  CHECK(got.count == 1 && got.name_count == 0);
  free_all(got.arrays, 1);
  OK(MXNDArraySave("file", 2, arrays, NULL));
  OK(MXNDArrayLoad("file", RESULTS));
  CHECK(got.name_count == 2 && !strcmp(got.names[1], "arr_1"));
  free_all(got.arrays, 2);
  OK(MXNDArraySave("file", 0, NULL, NULL));
  OK(MXNDArrayLoad("file", RESULTS));
  CHECK_EQ(got.count, 0);
  free_all(arrays, 2);
  unlink("file");
}

TEST(params_saved_in_one_shape_mode_load_in_the_other) {
  NDArrayHandle arrays[2] = {counting(DIMS(0, 3))};
  OK(MXNDArrayCreateNone(&arrays[1]));
  for (int mode = 1, previous, type; mode >= 0; mode--) {
    unsigned char bytes[28];
    OK(MXSetIsNumpyShape(mode, &previous));
    OK(MXNDArrayLegacySave("file", 2, arrays, NULL));
    read_file("file", bytes, sizeof bytes);
    CHECK_EQ(bytes[24], 0xc9 + mode);
    OK(MXSetIsNumpyShape(!mode, &previous));
    OK(MXNDArrayLoad("file", RESULTS));
    OK(MXNDArrayGetStorageType(got.arrays[1], &type));
    CHECK(has_shape(got.arrays[0], DIMS(0, 3)) && type == MXStorageType_Undefined);
    free_all(got.arrays, 2);
    OK(MXSetIsNumpyShape(0, &previous));
  }
  free_all(arrays, 2);
  unlink("file");
}

TEST(raw_bytes_keep_a_scalar_and_are_refused_when_cut_short) {
  NDArrayHandle array = counting((Dims){0}), copy;
  const char *bytes;
  size_t size;
  OK(MXNDArraySaveRawBytes(array, &size, &bytes));
  OK(MXNDArrayLoadFromRawBytes(bytes, size, &copy));
  CHECK(has_shape(copy, (Dims){0}));
  for (size_t cut = 0; cut < size; cut++) FAILS(MXNDArrayLoadFromRawBytes(bytes, cut, &copy), "truncated");
  FAILS(MXNDArrayLoadFromBuffer(bytes, size, RESULTS), "use MXNDArrayLoadFromRawBytes");
  OK(MXNDArrayFree(array));
  OK(MXNDArrayFree(copy));
}

TEST(a_readers_list_starts_a_writer) {
  NDArrayHandle arrays[] = {counting(DIMS(2, 3)), counting(DIMS(2))}, array;
  OK(MXNDArrayLegacySave("in", 2, arrays, keys));
  NDArrayReaderHandle reader;
  NDArrayWriterHandle writer;
  const MXNDArrayInfo *infos;
  size_t count;
  int format;
  OK(MXNDArrayReaderCreate("in", &reader));
  OK(MXNDArrayReaderList(reader, &format, &count, &infos));
  CHECK(format == MXFileFormat_Params && count == 2 && !strcmp(infos[1].name, "bias"));
  CHECK(infos[0].ndim == 2 && infos[0].shape[1] == 3 && infos[0].dtype == FLOAT32 && infos[0].nbytes == 24);
  FAILS(MXNDArrayReaderRead(reader, 2, &array), "the file has 2 arrays");
  FAILS(MXNDArrayWriterCreate("out", MXFileFormat_Npy, count, infos, &writer), "holds one array");

  OK(MXNDArrayWriterCreate("out", MXFileFormat_Safetensors, count, infos, &writer));
  FAILS(MXNDArrayWriterWrite(writer, arrays[1]), "\"weight\" was listed as");
  for (size_t i = 0; i < count; i++) {
    FAILS(MXNDArrayWriterFinish(writer), "of the 2 arrays");
    OK(MXNDArrayReaderRead(reader, i, &array));
    OK(MXNDArrayWriterWrite(writer, array));
    OK(MXNDArrayFree(array));
  }
  FAILS(MXNDArrayWriterWrite(writer, arrays[1]), "already written");
  CHECK(access("out", F_OK) != 0);
  OK(MXNDArrayWriterFinish(writer));
  FAILS(MXNDArrayWriterFinish(writer), "can only be freed");
  FAILS(MXNDArrayReaderFree(writer), "wrong kind");
  OK(MXNDArrayWriterFree(writer));
  OK(MXNDArrayReaderFree(reader));

  OK(MXNDArrayLoad("out", RESULTS));
  CHECK(holds(got.arrays[0], DIMS(0, 1, 2, 3, 4, 5)) && holds(got.arrays[1], DIMS(0, 1)));
  free_all(got.arrays, 2);
  free_all(arrays, 2);
  unlink("in");
  unlink("out");
}

TEST(a_file_that_shrinks_under_a_reader_gives_an_error) {
  NDArrayReaderHandle reader;
  NDArrayHandle array;
  for (int format = MXFileFormat_Params; format <= MXFileFormat_Safetensors; format++) {
    save_counting("file", format, DIMS(10000));
    OK(MXNDArrayReaderCreate("file", &reader));
    CHECK(truncate("file", 1000) == 0);
    FAILS(MXNDArrayReaderRead(reader, 0, &array), "expected 40000 bytes of data");
    OK(MXNDArrayReaderFree(reader));
  }
  unlink("file");
}

TEST(a_full_disk_leaves_the_old_file_and_nothing_else) {
  NDArrayHandle large = counting(DIMS(10000));
  struct rlimit before;
  getrlimit(RLIMIT_FSIZE, &before);
  signal(SIGXFSZ, SIG_IGN);
  for (int format = MXFileFormat_Params; format <= MXFileFormat_Safetensors; format++) {
    struct stat whole;
    OK(MXNDArraySaveAs("file", format, 1, &large, NULL));
    stat("file", &whole);
    save_counting("file", format, DIMS(3));
    /* In the data, and at the very last byte. */
    for (int last = 0; last < 2; last++) {
      setrlimit(RLIMIT_FSIZE, &(struct rlimit){last ? whole.st_size - 1 : 1000, before.rlim_max});
      int status = MXNDArraySaveAs("file", format, 1, &large, NULL);
      setrlimit(RLIMIT_FSIZE, &before);
      FAILS(status, "File too large");
      check_holds_counting("file", DIMS(3));
      CHECK_EQ(entries_in("."), 1);
    }
  }
  OK(MXNDArrayFree(large));
  unlink("file");
}

TEST(a_writer_that_is_killed_or_abandoned_leaves_the_old_file) {
  save_counting("file", MXFileFormat_Params, DIMS(3));
  NDArrayHandle array = counting(DIMS(5));
  MXNDArrayInfo info = {NULL, (int64_t[]){5}, 1, FLOAT32, MXStorageType_Dense, 0};
  pid_t child = fork();
  NDArrayWriterHandle writer;
  OK(MXNDArrayWriterCreate("file", MXFileFormat_Npz, 1, &info, &writer));
  OK(MXNDArrayWriterWrite(writer, array));
  if (child == 0) raise(SIGKILL);
  OK(MXNDArrayWriterFree(writer));
  int status;
  CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
  check_holds_counting("file", DIMS(3));
  OK(MXNDArrayFree(array));
  /* Where the file system has no nameless files, the child's temporary file stays. */
  CHECK(system("rm -f file .mxbridge-*.tmp") == 0);
}

TEST(a_save_follows_links_and_keeps_permissions) {
  struct stat status;
  save_counting("file", MXFileFormat_Params, DIMS(3));
  CHECK(chmod("file", 0600) == 0 && symlink("file", "link") == 0);
  save_counting("link", MXFileFormat_Params, DIMS(4));
  check_holds_counting("file", DIMS(4));
  CHECK(stat("file", &status) == 0 && (status.st_mode & 0777) == 0600);
  unlink("link");
  unlink("file");
}

TEST(metadata_is_a_json_object_of_strings) {
  NDArrayHandle array = counting(DIMS(2));
  NDArrayReaderHandle reader;
  NDArrayWriterHandle writer;
  const char *json;
  FAILS(MXNDArraySaveWithMetadata("file", MXFileFormat_Safetensors, 1, &array, keys, "{\"a\": 1}"), "of strings");
  FAILS(MXNDArrayWriterCreateWithMetadata("file", MXFileFormat_Npz, 0, NULL, "{\"a\": \"b\"}", &writer), "cannot hold");
  for (int has_any = 0; has_any < 2; has_any++) {
    OK(MXNDArraySaveWithMetadata("file", MXFileFormat_Safetensors, 1, &array, keys, has_any ? "{\"a\": \"b\"}" : NULL));
    OK(MXNDArrayReaderCreate("file", &reader));
    OK(MXNDArrayReaderGetMetadata(reader, &json));
    CHECK(!strcmp(json, has_any ? "{\"a\":\"b\"}" : "{}"));
    OK(MXNDArrayReaderFree(reader));
  }
  OK(MXNDArrayFree(array));
  unlink("file");
}

TEST(a_reader_names_what_it_cannot_read_and_a_load_refuses_it) {
  const char content[] = "\x36\0\0\0\0\0\0\0{\"a\":{\"dtype\":\"F4\",\"shape\":[0],\"data_offsets\":[0,0]}} ";
  const char *name, *what;
  NDArrayReaderHandle reader;
  OK(MXFileSaveBytes("file", content, sizeof content - 1));
  FAILS(MXNDArrayLoad("file", RESULTS), "member \"a\" holds the dtype F4");
  OK(MXNDArrayReaderCreate("file", &reader));
  OK(MXNDArrayReaderGetSkipped(reader, 0, &name, &what));
  CHECK(!strcmp(name, "a") && strstr(what, "F4"));
  OK(MXNDArrayReaderGetSkipped(reader, 1, &name, &what));
  CHECK(name == NULL && what == NULL);
  OK(MXNDArrayReaderFree(reader));
  unlink("file");
}

TEST(a_file_is_identified_by_its_first_bytes) {
  const char *description;
  int found;
  for (int format = MXFileFormat_Params; format <= MXFileFormat_Safetensors; format++) {
    save_counting("file", format, DIMS(3));
    OK(MXFileIdentify("file", &found, &description));
    CHECK(found == format && description == NULL);
  }
  OK(MXFileSaveBytes("file", "\x0a\x23\xd7\xce", 4));
  OK(MXFileIdentify("file", &found, &description));
  CHECK(found == -1 && !strcmp(description, "a RecordIO file"));
  OK(MXFileSaveBytes("file", "words", 5));
  OK(MXFileIdentify("file", &found, &description));
  CHECK(found == -1 && description == NULL);
  FAILS(MXFileSaveBytes("file", NULL, 1), "buf is NULL");
  unlink("file");
  FAILS(MXFileIdentify("file", &found, &description), "No such file");
}

TEST(bad_arguments_are_refused_and_write_nothing) {
  NDArrayHandle arrays[] = {counting(DIMS(2)), NULL};
  FAILS(MXNDArrayLegacySave("file", 2, arrays, NULL), "args[1]: the handle is NULL");
  arrays[1] = arrays[0];
  FAILS(MXNDArrayLegacySave("file", 2, arrays, (const char *[]){"a", "a"}), "duplicate name");
  FAILS(MXNDArraySave("file", 2, arrays, (const char *[]){"a", NULL}), "keys[1] is NULL");
  FAILS(MXNDArraySave("file", 1, arrays, (const char *[]){"\xff"}), "not UTF-8");
  FAILS(MXNDArraySave("file", 1, NULL, NULL), "args is NULL");
  FAILS(MXNDArraySave(NULL, 1, arrays, NULL), "fname is NULL");
  FAILS(MXNDArraySave("missing/file", 1, arrays, NULL), "missing/file: cannot create: No such file");
  FAILS(MXNDArraySave("missing/", 1, arrays, NULL), "cannot create");
  FAILS(MXNDArraySave(".", 1, arrays, NULL), "Is a directory");
  FAILS(MXNDArraySaveAs("file", 4, 1, arrays, NULL), "format is 4");
  FAILS(MXNDArrayLoad("s3://bucket/file", RESULTS), "only local files");
  FAILS(MXNDArrayLoad("file", RESULTS), "file: cannot open: No such file");
  FAILS(MXNDArrayLoad(".", RESULTS), "a directory");
  FAILS(MXNDArrayLoad("file", NULL, NULL, NULL, NULL), "out_size is NULL");
  FAILS(MXNDArrayLoadFromBuffer(NULL, 8, RESULTS), "ndarray_buffer is NULL");
  CHECK_EQ(entries_in("."), 0);
  CHECK(mkfifo("pipe", 0600) == 0);
  FAILS(MXNDArrayLoad("pipe", RESULTS), "a pipe");
  unlink("pipe");
  OK(MXNDArrayFree(arrays[0]));
}
