// `ringfold train`.

#include <cmath>

#include "failure.hpp"
#include "train/training.hpp"
#include "training_data.hpp"

using namespace ringfold;
using namespace ringfold::cli;
using namespace ringfold::test;
using nlohmann::json;

namespace {

// Of the model 36-24-16-4.
constexpr int kParameters = 37 * 24 + 25 * 16 + 17 * 4;

json trained(const Synthetic& data, const std::string& flags) {
  Shell shell(data.with("ringfold train $S --json out.json " + flags));
  return json_of(shell);
}

double last_loss(const json& result) { return result.at("history").back().at("loss"); }

void check_refusal(const std::string& script, int status, const std::string& message) {
  INFO(script);
  Shell shell(script);
  CHECK(shell.wait() == status);
  const std::string err = shell.err();
  CHECK_THAT(err, mentions(message));
  CHECK(std::count(err.begin(), err.end(), '\n') == 1);
}

}  // namespace

TEST_CASE("train learns from IDX files, and sends what the bound says") {
  const Synthetic data;
  Shell shell(data.with("ringfold train $S --ranks 2 --epochs 2 --json out.json --plot out.svg"));
  const json result = json_of(shell);
  CHECK(result.at("test_accuracy") > 0.9);
  CHECK(result.at("parameters") == kParameters);
  CHECK(result.at("epochs") == 2);
  CHECK(result.at("steps") == 2 * 13);
  CHECK(result.at("examples_seen") == 2 * kExamples);
  CHECK(result.at("bound_bytes") == 2 * 13 * 4 * kParameters);
  CHECK(result.at("sent_bytes") == result.at("bound_bytes"));
  CHECK(result.at("optimizer_bytes") == 8 * kParameters);
  CHECK(result.at("seconds_per_epoch") > 0);
  CHECK_THAT(shell.out(), mentions("MLP 36-24-16-4") && mentions("Test accuracy") &&
                              mentions(result.at("parameters_hash")));
  CHECK_THAT(shell.file("out.svg"), mentions(">Training loss</text>"));
  CHECK(shell.err().empty());
}

TEST_CASE("train shows progress at a terminal", "[unsanitized]") {
  const Synthetic data;
  Shell shell(data.with("script -qec \"ringfold train $S --epochs 1\" /dev/null"));
  CHECK(shell.wait() == 0);
  CHECK_THAT(shell.out(), mentions("\repoch 1 of 1, step 1 of 13, loss "));
}

TEST_CASE("train reads gzipped files, other names and a list of files alike", "[unsanitized]") {
  const Synthetic data;
  Shell shell(data.with(R"(
    mv data/train-images-idx3-ubyte data/train-images.idx3-ubyte; gzip data/t*images*
    ringfold train $S --epochs 1 --json out.json
    cd data; mv train-images* a; mv train-labels* b; mv t10k-images* c; mv t10k-labels* d
    ringfold train $S --epochs 1 --data a,b,c,d --json ../list.json)"));
  const json hash = trained(data, "--epochs 1").at("parameters_hash");
  CHECK(json_of(shell).at("parameters_hash") == hash);
  CHECK(json::parse(shell.file("list.json")).at("parameters_hash") == hash);
}

TEST_CASE("train refuses a bad data file, with its name and the cause") {
  const Synthetic data;
  const std::string images = "'data/train-images-idx3-ubyte' ";
  const std::string zipped = "'data/train-images-idx3-ubyte.gz' ";
  const std::pair<std::string, std::string> cases[] = {
      {"truncate -s 1000 $I", images + "is truncated: it holds 984 of the 21636 values"},
      {"truncate -s 9 $I", images + "is truncated: it ends within its header"},
      {": >$I", images + "is truncated: it ends within its header"},
      {"echo >>$I", images + "goes on after the 21636 values"},
      {"echo '<html>' >$I", images + "is not an IDX file: it starts with 3c 68 74 6d"},
      {R"(put 2 '\15' $I)", images + "holds floats"},
      {R"(put 4 '\0\0\0\0' $I)", images + "is empty"},
      {R"(put 4 '\377\377\377\377\377\377\377\377\377\377\377\377' $I)", images + "claims to hold"},
      {"mv $I x; mv $L $I; mv x $L", images + "should hold images"},
      {"cp $I $L", "'data/train-labels-idx1-ubyte' should hold labels"},
      {"cp data/t10k-labels* $L",
       images + "has 601 images, but 'data/train-labels-idx1-ubyte' has 300"},
      {R"(put 11 '\3' $I; truncate -s 10834 $I)", "have 18 pixels, but those of 'data/t10k-images"},
      {"gzip $I; truncate -s 5000 $I.gz", zipped + "is truncated"},
      {"gzip $I; truncate -s -3 $I.gz", zipped + "is truncated"},
      {"gzip $I; put $(($(wc -c <$I.gz) - 8)) 'bad!' $I.gz", zipped + "is damaged"},
      {"rm $I", "'data' has no train-images-idx3-ubyte"},
      {"rm $I; mkdir $I", "cannot read 'data/train-images-idx3-ubyte': Is a directory"},
  };
  for (const auto& [damage, message] : cases) {
    check_refusal(data.with(R"(I=data/train-images-idx3-ubyte L=data/train-labels-idx1-ubyte
                               put() { printf "$2" | dd of=$3 bs=1 seek=$1 conv=notrunc status=none; }
                              )" +
                            damage + "; ringfold train $S --ranks 2"),
                  1, message);
  }
}

TEST_CASE("train does not allocate what a false header claims", "[unsanitized]") {
  const Synthetic data;
  write_idx(data.folder() / "train-images-idx3-ubyte", {600, 1000, 1000}, "few");
  check_refusal(data.with("ulimit -v 400000; ringfold train $S"), 1, "holds 3 of the 600000000");
}

TEST_CASE("the training commands refuse what cannot be done as typed", "[unsanitized]") {
  const Synthetic data;
  const std::pair<std::string, std::string> cases[] = {
      {"train $S --batch 0", "--batch: '0' is not a whole number"},
      {"train $S --learning-rate nan", "--learning-rate: 'nan' is not a number"},
      {"train $S --optimizer adam", "is not one of: sgd, adamw, lars, lamb"},
      {"train $S --hidden 8,,8", "--hidden: '' is not"},
      {"train $S --hidden 16000000,16000000", "lower --hidden"},
      {"train $S --top-k-fraction 0.1", "needs --compression top_k"},
      {"train $S --warmup-epochs 10", "must be less than --decay-epochs"},
      {"train $S --data nowhere", "'nowhere' is neither a folder nor"},
      {"train $S --resume", "--resume needs a file"},
      {"train $S --checkpoint no/such", "--checkpoint: cannot write 'no/such'"},
      {"train $S --resume a --json a", "name the same file"},
      {"train $S --reproducible --ranks 3", "eproducible"},
      {"train $S --reproducible --compression one_bit", "compression"},
      {"check $S --plant padding", "does no harm on one rank"},
      {"scale sideways $S", "is not one of: strong, weak, time, batch"},
      {"scale strong $S --target 0.5", "--target has no meaning for 'scale strong'"},
      {"scale batch $S --decay-epochs 3", "--decay-epochs has no meaning for 'scale batch'"},
      {"scale weak $S --ranks 2 --batch 400", "needs a batch of 800"},
  };
  for (const auto& [words, message] : cases)
    check_refusal(data.with("ringfold " + words), 2, message);
  for (const std::string command : {"train", "check", "scale weak"})
    check_refusal(data.with("ringfold " + command + " $S --blas none.so"), 1,
                  "needs a BLAS (none.so");
  check_refusal(data.with("ringfold train $S --blas libm.so.6"), 1, "symbol: cblas_sgemm");
}

TEST_CASE("train refuses ranks that hold different data", "[unsanitized]") {
  const Synthetic data;
  const Synthetic other(kExamples, 299);
  Shell shell(data.with("export S; mv data data0; cp -r " + other.folder().string() + R"( data1
      ringfold run --ranks 2 -- sh -c 'ringfold train $S --data data$RANK')"));
  CHECK(shell.wait() == 1);
  CHECK_THAT(shell.err(), mentions("rank 1 has other data than rank 0"));
}

TEST_CASE("train sees each example once, and scores as one rank does", "[unsanitized]") {
  const auto [examples, ranks] = GENERATE(table<int, int>({{kExamples, 7}, {10, 3}, {2, 3}}));
  const Synthetic data(examples, examples);
  const json alone = trained(data, "--epochs 1");
  const json result = trained(data, "--epochs 1 --ranks " + std::to_string(ranks));
  CHECK(result.at("examples_seen") == examples);
  CHECK(result.at("test_accuracy") == alone.at("test_accuracy"));
  CHECK(std::abs(last_loss(result) / last_loss(alone) - 1) < 1e-4);
}

TEST_CASE("reproducible training has one hash, however it is run", "[unsanitized]") {
  const Synthetic data;
  const std::string flags = "--reproducible --epochs 2 ";
  const json hash = trained(data, flags).at("parameters_hash");
  for (const char* way : {"--ranks 2", "--ranks 4", "--ranks 8", "-t 4",
                          "--ranks 2 --bucket-bytes 1K", "--ranks 2 --zero 1"}) {
    INFO(way);
    CHECK(trained(data, flags + way).at("parameters_hash") == hash);
  }
  CHECK(trained(data, flags + "--seed 1").at("parameters_hash") != hash);

  const std::string script = R"(
    ringfold train $S --reproducible --ranks 4 --checkpoint c $STOP
    ringfold train $S --reproducible --ranks 2 --resume c --epochs 2 --json out.json)";
  for (const std::string stop : {"--epochs 1", "--steps 17"}) {
    Shell shell(data.with(("STOP='" + stop + "'").append(script)));
    const json resumed = json_of(shell);
    CHECK(resumed.at("parameters_hash") == hash);
    CHECK(resumed.at("examples_seen") == 2 * kExamples);
    CHECK(resumed.at("steps") == (stop == "--epochs 1" ? 13 : 9));
    CHECK(shell.err().empty());
  }
}

TEST_CASE("train resumes on another number of ranks, sharded or not", "[unsanitized]") {
  const Synthetic data;
  const auto resumed_by = [&](const std::string& way) {
    Shell shell(
        data.with("ringfold train $S --ranks 2 --zero 1 --steps 5 --checkpoint c\n"
                  "ringfold train $S --checkpoint c --resume --epochs 2 --json out.json " +
                  way));
    return last_loss(json_of(shell));
  };
  const double unbroken = last_loss(trained(data, "--ranks 2 --epochs 2"));
  for (const char* way : {"--ranks 3 --zero 2", "--ranks 1"})
    CHECK(std::abs(resumed_by(way) / unbroken - 1) < 1e-3);
}

TEST_CASE("train refuses a checkpoint that is not of this run", "[unsanitized]") {
  const Synthetic data;
  const Synthetic other(kExamples, 299);
  const std::string save = "ringfold train $S --epochs 1 --checkpoint saved\n";
  const std::string resume = "ringfold train $S --ranks 2 --epochs 1 --resume saved ";
  const std::pair<std::string, std::string> cases[] = {
      {"truncate -s -1 saved; " + resume, "truncated"},
      {"rm saved; " + resume, "No such file"},
      {resume + "--hidden 24,17", "17"},
      {resume + "--seed 1", "sampler"},
      {resume + "--optimizer sgd", "sgd"},
      {resume + "--data " + other.folder().string(), "was not trained on"}};
  for (const auto& [rest, cause] : cases) {
    INFO(rest);
    Shell shell(data.with(save + rest));
    CHECK(shell.wait() == kExitFailure);
    CHECK_THAT(shell.err(), mentions("'saved'") && mentions(cause));
  }
  check_refusal(data.with(save + resume + "--clip-norm 1"), 0,
                "warning: 'saved' was trained otherwise");
}

TEST_CASE("train replaces no checkpoint but the one that it resumes", "[unsanitized]") {
  const Synthetic data;
  const std::string run = "ringfold train $S --ranks 2 --steps 2 --checkpoint c ";
  Shell requeued(data.with(run + "--resume\n" + run + "--resume --json out.json"));
  CHECK(json_of(requeued).at("examples_seen") == 4 * 50);
  check_refusal(data.with(run + "\n" + run), 2, "'c' exists; go on from it with --resume");
  check_refusal(data.with("ringfold train $S --checkpoint /dev/null"), 2, "not a regular file");
}

TEST_CASE("train learns with each optimizer and compression", "[unsanitized]") {
  const Synthetic data;
  for (const std::string way :
       {"--optimizer sgd --base-batch 10 --warmup-epochs 1 --clip-norm 5",
        "--optimizer lars --learning-rate 0.2",
        "--optimizer lamb --learning-rate 0.05 --weight-decay 0.01 --accumulation 3",
        "--compression float16", "--compression bfloat16", "--compression one_bit",
        "--compression top_k --top-k-fraction 0.1"}) {
    INFO(way);
    const json result = trained(data, "--ranks 2 --epochs 4 " + way);
    CHECK(result.at("test_accuracy") > 0.85);
    const double part =
        result.at("sent_bytes").get<double>() / result.at("bound_bytes").get<double>();
    CHECK((way.starts_with("--compression") ? part <= 0.5 : part == 1));
  }
}

TEST_CASE("train that diverges gives its results, and fails", "[unsanitized]") {
  const Synthetic data;
  Shell shell(
      data.with("ringfold train $S --json out.json --ranks 2 --epochs 2 --optimizer sgd "
                "--learning-rate 1e6"));
  const json result = json_of(shell, 1);
  CHECK(result.at("diverged") == true);
  CHECK_THAT(shell.err(), mentions("training diverged"));
  CHECK(result.at("skipped_steps") > 0);
}

TEST_CASE("a planted extra send fails train's bound check", "[unsanitized]") {
  const Synthetic data;
  const bool planted = GENERATE(false, true);
  const Arguments arguments{{{"--data", data.folder()}, {"--hidden", "8"}, {"--nthreads", "2"}}};
  Job job(arguments);
  const Workload work(arguments, job);
  std::string failures[2];
  work.run(job, [&](const Context& context) {
    Learner learner(context, context.world(), work, work.recipe);
    learner.backward = [&](train::Pass& pass) {
      float extra[64] = {};
      if (planted && learner.trainer.updates() == 1) learner.group.broadcast(extra, 1);
      return learner.mlp.backward(pass);
    };
    try {
      run_training(learner, work, {.epochs = 1});
    } catch (const Failure& failure) {
      failures[learner.group.rank()] = failure.what();
    }
  });
  for (const std::string& failure : failures) {
    INFO(failure);
    CHECK((planted ? failure.starts_with("a rank sent 256 bytes more") : failure.empty()));
  }
}

TEST_CASE("one epoch of Fashion-MNIST passes 80%", "[unsanitized]") {
  Shell shell("ringfold run --ranks 2 -- ringfold train --epochs 1 --json out.json");
  const json result = json_of(shell);
  CHECK(result.at("ranks") == 2);
  CHECK(result.at("test_accuracy") > 0.8);
  CHECK(result.at("examples_seen") == 60000);
  CHECK(result.at("sent_bytes") == result.at("bound_bytes"));
  CHECK_THAT(shell.out(), mentions("MLP 784-256-128-100-10") && mentions("Zalando"));
}

TEST_CASE("the default run on Fashion-MNIST reaches 88%", "[long]") {
  Shell shell("ringfold train --ranks 2 --json out.json");
  CHECK(json_of(shell).at("test_accuracy") >= 0.88);
}

TEST_CASE("an epoch of Fashion-MNIST has one hash, and 60,000 examples on 7 ranks", "[long]") {
  const auto epoch = [](const std::string& flags) {
    Shell shell("ringfold train --epochs 1 --json out.json " + flags);
    return json_of(shell);
  };
  const json hash = epoch("--reproducible").at("parameters_hash");
  for (const std::string ranks : {"2", "4", "8"})
    CHECK(epoch("--reproducible --ranks " + ranks).at("parameters_hash") == hash);
  const json small_buckets = epoch("--reproducible --ranks 2 --bucket-bytes 128K");
  CHECK(small_buckets.at("parameters_hash") == hash);
  CHECK(small_buckets.at("overlapped_buckets") > 0);
  CHECK(epoch("--ranks 7").at("examples_seen") == 60000);
}
