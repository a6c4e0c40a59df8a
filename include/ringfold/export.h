#pragma once

/* The version of these headers. ringfold_version() gives that of the loaded library. */
#define RINGFOLD_VERSION_MAJOR 0
#define RINGFOLD_VERSION_MINOR 1
#define RINGFOLD_VERSION_PATCH 0

/* Marks what libringfold exports. Everything else in it is hidden. */
#define RINGFOLD_API __attribute__((visibility("default")))
/* Marks a member of such a class that it does not. */
#define RINGFOLD_INTERNAL __attribute__((visibility("hidden")))
