#include "bootstrap/protocol.hpp"

#include "base/wire.hpp"
#include "bootstrap/exchange.hpp"

namespace ringfold::detail {
namespace {

void require(bool well_formed) {
  if (!well_formed) fail(ErrorCode::mismatch, "a start-up record is not one of ringfold's");
}

WireWriter begin_versioned() {
  WireWriter writer;
  writer.value(kMagic).value(kProtocolVersion);
  return writer;
}

bool has_our_version(WireReader& reader) {
  require(reader.value<std::uint64_t>() == kMagic);
  return reader.value<std::uint32_t>() == kProtocolVersion;
}

Secret proof_of_hello(std::string_view claim, const Nonce& nonce, const Nonce& challenge,
                      const Secret& key) {
  return keyed_hash(key, "hello", WireWriter().text(claim).value(nonce).value(challenge).bytes());
}

Secret proof_of_admission(std::string_view hello, const Secret& key) {
  return keyed_hash(key, "admitted", hello);
}

}  // namespace

Secret rendezvous_key(const Token& token, std::string_view users_token) {
  return keyed_hash({}, "rendezvous", WireWriter().value(token).text(users_token).bytes());
}

std::string encode_greeting(const Nonce& challenge) {
  return begin_versioned().value(challenge).bytes();
}

std::optional<Nonce> decode_greeting(std::string_view bytes) {
  WireReader reader(bytes);
  if (!has_our_version(reader)) return std::nullopt;
  return reader.value<Nonce>();
}

std::string encode(const Claim& claim) {
  WireWriter writer = begin_versioned();
  writer.value(claim.rank).value(claim.size).value(claim.pid);
  return writer.value(claim.nonce).text(claim.host_name).text(claim.host_identity).bytes();
}

Claim decode_claim(std::string_view bytes) {
  require(bytes.size() <= kMaxControlBytes);
  WireReader reader(bytes);
  if (!has_our_version(reader)) {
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

std::string encode_hello(const Claim& claim, const Nonce& challenge, const Secret& key) {
  const std::string claimed = encode(claim);
  const Nonce nonce = fresh_nonce();
  WireWriter writer;
  writer.text(claimed).value(nonce).value(proof_of_hello(claimed, nonce, challenge, key));
  return writer.bytes();
}

std::optional<Claim> decode_hello(std::string_view bytes, const Nonce& challenge,
                                  const Secret& key) {
  WireReader reader(bytes);
  const std::string_view claimed = reader.text();
  const Secret proof = proof_of_hello(claimed, reader.value<Nonce>(), challenge, key);
  if (!same_secret(reader.value<Secret>(), proof)) return std::nullopt;
  return decode_claim(claimed);
}

std::string encode_admission(std::string_view hello, const Secret& key) {
  return WireWriter().value(proof_of_admission(hello, key)).bytes();
}

bool is_admission(std::string_view bytes, std::string_view hello, const Secret& key) {
  return bytes.size() == sizeof(Secret) &&
         same_secret(WireReader(bytes).value<Secret>(), proof_of_admission(hello, key));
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
  require(culprit >= Error::kNoRank && bytes.size() <= kMaxControlBytes);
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
  for (std::string& record : records) {
    const std::string_view text = reader.text();
    require(text.size() <= kMaxRecordBytes);
    record = text;
  }
  require(reader.done());
  return records;
}

}  // namespace ringfold::detail
