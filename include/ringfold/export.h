#pragma once

/* Marks what libringfold exports. Everything else in it is hidden. */
#define RINGFOLD_API __attribute__((visibility("default")))
