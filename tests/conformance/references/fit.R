# Fits the job in each directory named on the command line. runner.py documents the protocol.

PACKAGES <- c(rpart = "rpart", C5.0 = "C50", Cubist = "Cubist")

print_marker <- function(...) {
  cat("\n", paste(...), "\n", sep = "")
  flush(stdout())
}

read_rows <- function(path, job) {
  input <- file(path, "rb")
  on.exit(close(input))
  read_column <- function(n_rows, n_levels = 0, prefix = "", ordered = FALSE) {
    values <- readBin(input, "double", n_rows, endian = "little")
    values[is.nan(values)] <- NA
    if (n_levels == 0) return(values)
    codes <- seq_len(n_levels) - 1L
    factor(as.integer(values), codes, paste0(prefix, codes), ordered = ordered)
  }
  read_features <- function(n_rows) {
    indices <- seq_along(job$is_ordered)
    columns <- lapply(indices, function(index) {
      read_column(n_rows, job$n_levels[index], "v", job$is_ordered[index])
    })
    as.data.frame(setNames(columns, paste0("x", indices - 1L)))
  }
  x <- read_features(job$n_rows)
  y <- read_column(job$n_rows, tail(job$n_levels, 1), "c")
  weights <- read_column(job$n_rows)
  list(x = x, y = y, weights = if (job$is_weighted) weights, test = read_features(job$n_test))
}

# These divide the options between the fit function and its control function.
select_options <- function(options, names) options[names(options) %in% names]
drop_options <- function(options, names) options[!names(options) %in% names]

# Each program returns its fit call, which is the only timed part, and accessors of the model.
PROGRAMS <- list(
  rpart = function(rows, options, has_details) {
    frame <- cbind(rows$x, y = rows$y)
    # rpart.control silently ignores an unknown option.
    stopifnot(names(options) %in% c("parms", "cost", names(formals(rpart::rpart.control))))
    arguments <- c(
      list(y ~ ., data = quote(frame), weights = quote(rows$weights)),
      list(model = has_details, y = TRUE),  # xpred.rpart requires both.
      select_options(options, c("parms", "cost")),
      list(control = do.call(rpart::rpart.control, drop_options(options, c("parms", "cost"))))
    )
    list(
      fit = function() do.call(rpart::rpart, arguments),
      size = function(model) sum(model$frame$var == "<leaf>"),
      predictions = function(model) {
        predict(model, rows$test, type = if (is.factor(rows$y)) "class" else "vector")
      },
      probabilities = function(model) predict(model, rows$test, type = "prob"),
      text = function(model) capture.output(print(model)),
      details = function(model) get_rpart_details(model, options$xval)
    )
  },
  C5.0 = function(rows, options, has_details) {
    fit_names <- c("trials", "rules", "costs")
    if (!is.null(options$costs)) dimnames(options$costs) <- rep(list(levels(rows$y)), 2)
    arguments <- c(
      list(x = quote(rows$x), y = quote(rows$y), weights = quote(rows$weights)),
      select_options(options, fit_names),
      list(control = do.call(C50::C5.0Control, drop_options(options, fit_names)))
    )
    list(
      fit = function() do.call(C50::C5.0, arguments),
      size = function(model) sum(model$size),
      predictions = function(model) predict(model, rows$test),
      probabilities = function(model) {
        if (is.null(options$costs)) predict(model, rows$test, type = "prob")
      },
      text = function(model) model$output,
      details = function(model) {
        list(tree = unbox(model$tree), rules = unbox(model$rules), sizes = as.numeric(model$size))
      }
    )
  },
  Cubist = function(rows, options, has_details) {
    arguments <- c(
      list(x = quote(rows$x), y = quote(rows$y), weights = quote(rows$weights)),
      select_options(options, "committees"),
      list(control = do.call(Cubist::cubistControl, drop_options(options, "committees")))
    )
    list(
      fit = function() do.call(Cubist::cubist, arguments),
      size = function(model) nrow(model$coefficients),
      predictions = function(model) predict(model, rows$test),
      text = function(model) model$output,
      details = function(model) list(model = unbox(model$model))
    )
  }
)

# Tables are written by column, as pandas.DataFrame takes them; matrices are written by row.
get_rpart_details <- function(model, xval) {
  to_columns <- function(table) as.list(as.data.frame(table))
  # The cp values at which cptable prunes the folds. xpred.rpart's default differs in the first.
  cp <- model$cptable[, "CP"]
  cp_midpoints <- c(10 * cp[1], sqrt(cp[-1] * cp[-length(cp)]))
  list(
    frame = c(list(node = as.numeric(rownames(model$frame))), as.list(model$frame)),
    splits = c(list(var = as.character(rownames(model$splits))), to_columns(model$splits)),
    csplit = model$csplit,
    cptable = to_columns(model$cptable),
    variable.importance = lapply(model$variable.importance, unbox),
    # The 0-based indices of the rows that rpart kept, and the 1-based frame index of each.
    rows = as.numeric(names(model$where)) - 1,
    where = model$where,
    # A matrix of kept rows by cptable entries; only if xval gives each row's fold.
    xpred = if (length(xval) > 1) rpart::xpred.rpart(model, xval, cp_midpoints)
  )
}

fit_job <- function(directory, job) {
  set.seed(0)
  rows <- read_rows(file.path(directory, "rows.bin"), job)
  program <- PROGRAMS[[job$program]](rows, job$options, job$has_details)
  gc()
  print_marker("@fit_start")
  start_time <- Sys.time()
  model <- tryCatch(program$fit(), finally = {
    seconds <- as.numeric(Sys.time() - start_time, units = "secs")
    print_marker("@fit_end")
  })
  result <- list(seconds = unbox(seconds), size = unbox(program$size(model)))
  if (job$n_test > 0) {
    result$predictions <- as.numeric(program$predictions(model)) - is.factor(rows$y)
    if (is.factor(rows$y)) result$probabilities <- program$probabilities(model)
  }
  if (job$has_details) {
    result$text <- unbox(paste(program$text(model), collapse = "\n"))
    result$details <- program$details(model)
  }
  result
}

# Base R has no JSON writer; this one avoids a dependency on another package.
unbox <- function(value) structure(unname(value), scalar = TRUE)

to_json <- function(value) {
  join_items <- function(open, items, close) paste0(open, paste(items, collapse = ","), close)
  if (is.null(value)) return("null")
  if (is.list(value)) {
    return(join_items("{", sprintf('"%s":%s', names(value), vapply(value, to_json, "")), "}"))
  }
  if (is.matrix(value)) return(join_items("[", apply(value, 1, to_json), "]"))
  items <- if (is.numeric(value)) {
    sub("Inf", "Infinity", sub("NA", "NaN", sprintf("%.17g", as.numeric(value))))
  } else {
    encodeString(as.character(value), quote = '"')
  }
  if (isTRUE(attr(value, "scalar"))) items else join_items("[", items, "]")
}

for (directory in commandArgs(trailingOnly = TRUE)) {
  job <- dget(file.path(directory, "job.R"))
  if (!requireNamespace(PACKAGES[[job$program]], quietly = TRUE)) {
    print_marker("@missing_package", PACKAGES[[job$program]])
    quit(status = 1)
  }
  result <- tryCatch(
    fit_job(directory, job),
    error = function(error) list(error = unbox(conditionMessage(error)))
  )
  writeLines(to_json(result), file.path(directory, "fit.json"))
}
