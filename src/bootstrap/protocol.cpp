#include "bootstrap/protocol.hpp"

#include "base/wire.hpp"

namespace ringfold::detail {
namespace {

void require(bool well_formed) {
  if (!well_formed) fail(ErrorCode::mismatch, "a start-up record is not one of ringfold's");
}

}  // namespace

std::string encode_greeting() { return WireWriter().value(kMagic).value(kProtocolVersion).bytes(); }

std::uint32_t decode_greeting(std::string_view bytes) {
  WireReader reader(bytes);
  require(reader.value<std::uint64_t>() == kMagic);
  return reader.value<std::uint32_t>();
}

std::string encode(const Claim& claim) {
  WireWriter writer;
  writer.text(encode_greeting()).value(claim.rank).value(claim.size).value(claim.pid);
  return writer.value(claim.nonce).text(claim.host_name).text(claim.host_identity).bytes();
}

Claim decode_claim(std::string_view bytes) {
  WireReader reader(bytes);
  if (decode_greeting(reader.text()) != kProtocolVersion) {
    fail(ErrorCode::mismatch, "the ranks run different versions of ringfold; give all the same");
  }
  Claim claim;
  claim.rank = reader.value<std::int32_t>();
  claim.size = reader.value<std::int32_t>();
  claim.pid = reader.value<std::int32_t>();
  claim.nonce = reader.value<std::uint64_t>();
  claim.host_name = reader.text();
  claim.host_identity = reader.text();
  check_rank(claim.rank, claim.size);
  return claim;
}

std::string encode(const Hello& hello) {
  return WireWriter().value(hello.token).text(encode(hello.claim)).bytes();
}

Hello decode_hello(std::string_view bytes) {
  WireReader reader(bytes);
  const auto token = reader.value<Token>();
  return {token, decode_claim(reader.text())};
}

std::string encode(const Welcome& welcome) {
  WireWriter writer;
  writer.value(static_cast<std::uint8_t>(welcome.one_host)).value(welcome.hosting_rank);
  return writer.text(welcome.outside_address).bytes();
}

Welcome decode_welcome(std::string_view bytes) {
  WireReader reader(bytes);
  Welcome welcome;
  welcome.one_host = reader.value<std::uint8_t>() != 0;
  welcome.hosting_rank = reader.value<std::int32_t>();
  welcome.outside_address = reader.text();
  return welcome;
}

std::string encode(const Error& error) {
  const std::string_view message = std::string_view(error.what()).substr(0, kMaxControlBytes / 2);
  return WireWriter().value(error.code()).value(error.culprit()).text(message).bytes();
}

Error decode_error(std::string_view bytes) {
  WireReader reader(bytes);
  const auto code = reader.value<ErrorCode>();
  const auto culprit = reader.value<int>();
  require(code >= ErrorCode::invalid_argument && code <= ErrorCode::internal);
  return {code, std::string(reader.text()), culprit};
}

std::string encode(std::span<const std::string> records) {
  WireWriter writer;
  for (const std::string& record : records) writer.text(record);
  return writer.bytes();
}

std::vector<std::string> decode_records(std::string_view bytes, int count) {
  WireReader reader(bytes);
  std::vector<std::string> records(count);
  for (std::string& record : records) record = reader.text();
  require(reader.done());
  return records;
}

}  // namespace ringfold::detail
