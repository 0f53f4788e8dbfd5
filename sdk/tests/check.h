/* What the C tests share. Each runs in the folder that scripts/judge/sdk.py fills. */
#ifndef SEAM_CHECK_H
#define SEAM_CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "seam.h"

#define CHECK(condition) check(condition, __LINE__, #condition)
#define OK(call) expect(call, 0, "", __LINE__)
#define FAILS(call, code, words) expect(call, code, words, __LINE__)

static inline void check(bool holds, int line, const char *what) {
  if (!holds) {
    fprintf(stderr, "line %d: %s\n", line, what);
    exit(1);
  }
}

static inline void expect(seam_error *error, int code, const char *words, int line) {
  if (error) {
    check((int)error->code == code && strstr(error->message, words), line, error->message);
  } else {
    check(code == 0, line, "no error");
  }
  seam_free(error);
}

static inline void *slurp(const char *path, size_t *bytes) {
  FILE *file = fopen(path, "rb");
  CHECK(file && fseek(file, 0, SEEK_END) == 0);
  *bytes = (size_t)ftell(file);
  void *data = malloc(*bytes);
  CHECK(data && fseek(file, 0, SEEK_SET) == 0 && fread(data, 1, *bytes, file) == *bytes);
  fclose(file);
  return data;
}

static inline seam_model *opened(const char *path) {
  seam_model *model = NULL;
  OK(seam_open(path, NULL, &model));
  return model;
}

static inline seam_tensor floats(const char *name, float *data, int64_t count) {
  return (seam_tensor){name, SEAM_F32, 1, {count}, data, (size_t)count * sizeof(float)};
}

/* Reads an answer's text to its end, and returns why it ended. */
static inline seam_stop read_all(seam_answer *answer, char *text, size_t room) {
  seam_chunk chunk = {.size = sizeof chunk};
  for (size_t used = 0; !chunk.stop; used += chunk.text_bytes) {
    OK(seam_answer_next(answer, -1, &chunk));
    CHECK(used + chunk.text_bytes < room);
    memcpy(text + used, chunk.text, chunk.text_bytes + 1);
  }
  seam_answer_close(answer);
  return chunk.stop;
}

static inline seam_stop ask(seam_model *model, const seam_request *request, char *text, size_t room) {
  seam_answer *answer = NULL;
  OK(seam_generate(model, request, &answer));
  return read_all(answer, text, room);
}

#endif
