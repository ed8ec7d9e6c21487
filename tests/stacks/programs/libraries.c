// Uses a library that is mostly assembly, chosen with -DGMP, -DOPENBLAS, -DOPENSSL or -DX264; or
// else the C library.
//   libraries MILLISECONDS    of CPU time. With 0, one small round follows a breakpoint.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define APART __attribute__((noinline))

#if defined(GMP)
#include <gmp.h>

APART void work(int scale) {
  mpz_t a, b, c;
  mpz_inits(a, b, c, NULL);
  mpz_fac_ui(a, 200UL * scale);
  mpz_fib_ui(b, 1000UL * scale);
  mpz_mul(c, a, b);
  mpz_tdiv_q(c, c, b);
  mpz_gcd(c, a, b);
  free(mpz_get_str(NULL, 10, b));
  mpz_ui_pow_ui(c, 3, 100 + (5 * scale));
  mpz_powm_ui(a, b, 65537, c);
  mpz_clears(a, b, c, NULL);
}
#elif defined(OPENBLAS)
#include <cblas.h>

APART void work(int scale) {
  static double a[1 << 18], b[1 << 18], c[1 << 18];
  const double one[2] = {1, 0};
  const int n = 15 + (2 * scale);
  cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, n, n, n, 1, a, n, b, n, 0, c, n);
  cblas_zgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, one, a, n, b, n, one, c, n);
  cblas_dtrmm(CblasRowMajor, CblasLeft, CblasUpper, CblasNoTrans, CblasUnit, n, n, 1, a, n, c, n);
  c[0] = cblas_dnrm2(n * n, a, 1) + (double)cblas_idamax(n * n, a, 1);
}
#elif defined(OPENSSL)
#include <openssl/evp.h>

APART void work(int scale) {
  static unsigned char key[64], data[1 << 17];
  static EVP_CIPHER_CTX* contexts[2];
  for (int i = 0; i < 2; ++i) {
    int size = 0;
    if (contexts[i] == NULL) {
      contexts[i] = EVP_CIPHER_CTX_new();
      EVP_EncryptInit(contexts[i], i == 0 ? EVP_aes_128_gcm() : EVP_chacha20_poly1305(), key, key);
    }
    EVP_EncryptUpdate(contexts[i], data, &size, data, 1000 * scale);
  }
  EVP_Digest(data, 300UL * scale, key, NULL, EVP_sha512(), NULL);
}
#elif defined(X264)
#include <x264.h>

APART void work(int scale) {
  static x264_t* encoder;
  static x264_picture_t picture;
  const int side = scale == 1 ? 16 : 256;
  if (encoder == NULL) {
    x264_param_t settings;
    x264_param_default_preset(&settings, "medium", "zerolatency");
    settings.i_width = settings.i_height = side;
    settings.i_threads = 1;
    settings.i_log_level = X264_LOG_NONE;
    encoder = x264_encoder_open(&settings);
    x264_picture_alloc(&picture, X264_CSP_I420, side, side);
  }
  ++picture.i_pts;
  for (int i = 0; i < side * side * 3 / 2; ++i)
    picture.img.plane[0][i] = ((i + picture.i_pts) * (i / 37)) & 63;
  x264_nal_t* units = NULL;
  x264_picture_t out;
  int count = 0;
  x264_encoder_encode(encoder, &units, &count, &picture, &out);
}
#else
#include <regex.h>

static int compare(const void* left, const void* right) {
  return strcmp(*(char* const*)left, *(char* const*)right);
}

APART void work(int scale) {
  char* texts[400];
  regex_t pattern;
  regcomp(&pattern, "[0-9]+\\.(1|2).*e", REG_EXTENDED);
  for (int i = 0; i < 4 * scale; ++i) {
    if (asprintf(&texts[i], "%e %d", 1.0 / (i + 1), i) < 0 || strtod(texts[i], NULL) < 0) abort();
    regexec(&pattern, texts[i], 0, NULL, 0);
  }
  qsort(texts, 4UL * scale, sizeof texts[0], compare);
  for (int i = 0; i < 4 * scale; ++i) free(texts[i]);
  regfree(&pattern);
}
#endif

int main(int count, char** arguments) {
  const long milliseconds = count > 1 ? atol(arguments[1]) : 0;
  if (milliseconds == 0) {
    work(1);
    // Unlike int3, which also pads, this form is known to go on.
    __asm__ volatile(".byte 0xcd, 3");
    work(1);
    __asm__ volatile(".byte 0xcd, 3");
  }
  while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000)) work(100);
  return 0;
}
