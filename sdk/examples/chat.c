/* Prints a language model's answer as it comes: chat MODEL.seam PROMPT */
#include <stdio.h>

#include "seam.h"

int main(int argc, char **argv) {
  if (argc != 3) {
    fputs("usage: chat MODEL.seam PROMPT\n", stderr);
    return 2;
  }
  seam_model *model = NULL;
  seam_answer *answer = NULL;
  seam_request request = {.size = sizeof request, .prompt = argv[2]};
  seam_chunk chunk = {.size = sizeof chunk};

  seam_error *error = seam_open(argv[1], NULL, &model);
  if (!error) {
    error = seam_generate(model, &request, &answer);
  }
  while (!error && !chunk.stop && !(error = seam_answer_next(answer, -1, &chunk))) {
    fputs(chunk.text, stdout);
    fflush(stdout);
  }
  seam_answer_close(answer);
  seam_close(model);

  if (error) {
    fprintf(stderr, "%s\n", error->message);
    seam_free(error);
    return 1;
  }
  putchar('\n');
  return 0;
}
